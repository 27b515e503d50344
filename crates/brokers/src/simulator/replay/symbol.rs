//! Whose prices a file holds, as exports spell it.

use pitguard_model::value::Name;

/// A ticker without the `.US` that Stooq adds. Another country's stock may be another company.
pub(super) fn in_cell(cell: &str) -> &str {
    cell.strip_suffix(".US").or(cell.strip_suffix(".us")).unwrap_or(cell)
}

/// The symbol in `MES 03-27.Last.txt`, `SPY (1).csv`, `CME_MINI_MESH2027, 5.csv` or `spy_us_d.csv`.
/// Except in Stooq's names it must be in capitals, so that `prices.csv` does not pass for a stock.
pub(super) fn in_file_name(file_name: &str) -> Option<Name> {
    let stem = std::path::Path::new(file_name).file_stem()?.to_str()?;
    let stooq = [".us", "_us_d", "_us_w", "_us_m"].iter().find_map(|end| stem.strip_suffix(end));
    if let Some(ticker) = stooq {
        return Some(ticker.to_uppercase().into());
    }
    let series = [".Last", ".Bid", ".Ask"].iter().find_map(|series| stem.strip_suffix(series));
    let stem = series.unwrap_or(stem);
    let symbol = match stem.split_once(',') {
        Some((with_exchange, _interval)) => with_exchange.rsplit('_').next()?,
        None => stem.split(['(', '_']).next()?,
    };
    is_in_capitals(symbol).then(|| in_cell(symbol.trim()).into())
}

pub(super) fn is_in_capitals(text: &str) -> bool {
    text.contains(char::is_uppercase) && !text.contains(char::is_lowercase)
}
