use jiff::ToSpan;
use pitguard_model::contracts::Contracts;
use pitguard_model::refusal::ReasonCode;

use super::TODAY;
use crate::support::{assert_says, v};

#[test]
fn last_trading_days_and_first_notice_days_follow_the_exchanges_rules() {
    for (contract, last_trade, first_notice) in [
        ("MES 12-26", "2026-12-18", None),
        ("ES 06-27", "2027-06-17", None),
        ("CL 05-20", "2020-04-21", None),
        ("CL 01-27", "2026-12-21", None),
        ("MCL 01-27", "2026-12-18", None),
        ("NG 01-27", "2026-12-29", None),
        ("GC 02-27", "2027-02-24", Some("2027-01-29")),
        ("GC 06-27", "2027-06-28", Some("2027-05-28")),
        ("SI 03-27", "2027-03-29", Some("2027-02-26")),
        ("ZN 03-27", "2027-03-19", Some("2027-02-26")),
        ("ZT 03-27", "2027-03-31", Some("2027-02-26")),
        ("6E 03-27", "2027-03-15", None),
        ("ZC 03-27", "2027-03-12", Some("2027-02-26")),
        ("ZS 01-27", "2027-01-14", Some("2026-12-31")),
        ("MBT 03-27", "2027-03-25", None),
    ] {
        let dates = Contracts::default().dates(v(contract)).unwrap();
        let expected = (v(last_trade), first_notice.map(v));
        assert_eq!((dates.last_trade, dates.first_notice), expected, "{contract}");
    }
}

#[test]
fn an_entry_is_refused_in_a_contract_that_is_expired_unlisted_or_in_delivery() {
    let check = |contract, today| Contracts::default().check_entry(v(contract), v(today));
    for (contract, today, says) in [
        ("MES 12-26", "2027-01-05", "expired on 2026-12-18; the front contract is MES 03-27"),
        ("MES 02-27", "2027-01-05", "never listed; the front contract is MES 03-27"),
        ("MES 03-27", "2027-03-20", "the front contract is MES 06-27"),
        ("CL 01-27", "2027-01-05", "the front contract is CL 02-27"),
        ("GC 02-27", "2027-01-29", "first notice day, 2027-01-29; the front contract is GC 04-27"),
        ("FDXS 12-26", "2027-01-05", "has expired"),
    ] {
        let refusal = check(contract, today).unwrap_err();
        assert_eq!(refusal.reason_code, ReasonCode::InvalidInstrument);
        assert_says(&refusal.detail, says);
    }
    for (instrument, today) in [
        ("MES 03-27", "2027-03-19"),
        ("MES 12-99", "2027-01-05"),
        ("GC 02-27", "2027-01-28"),
        ("GC 03-27", "2027-01-05"),
        ("FDXS 01-27", "2027-01-31"),
        ("SPY", "2027-01-05"),
    ] {
        assert_eq!(check(instrument, today), Ok(()));
    }
}

#[test]
fn the_front_contract_moves_four_business_days_before_its_deadline() {
    for (root, today, front) in [
        ("MNQ", "2027-03-14", "03-27"),
        ("MNQ", "2027-03-15", "06-27"),
        ("MNQ", "2027-12-31", "03-28"),
        ("GC", "2027-01-22", "02-27"),
        ("GC", "2027-01-25", "04-27"),
        ("MGC", "2027-08-02", "12-27"),
        ("6E", "2027-01-05", "03-27"),
        ("ZS", "2027-01-05", "03-27"),
        ("MBT", "2027-01-05", "01-27"),
    ] {
        let expected = v(&format!("{root} {front}"));
        assert_eq!(Contracts::default().front(v(root), v(today)), Some(expected), "{today}");
    }
}

#[test]
fn every_root_always_has_a_front_contract_that_can_be_entered_without_a_warning() {
    let contracts = Contracts::default();
    assert_eq!(contracts.roots().count(), 29);
    for today in TODAY.series(3.days()).take(250) {
        for root in contracts.roots() {
            let front = contracts.front(root, today).unwrap();
            assert_eq!(contracts.check_entry(front, today), Ok(()));
            assert_eq!(contracts.expiry_warning(front, today), None);
        }
    }
}

#[test]
fn a_position_near_or_past_its_deadline_gets_a_warning() {
    let warning = |held, today| {
        Contracts::default().expiry_warning(v(held), v(today)).map(|warning| warning.to_string())
    };
    assert_eq!(
        warning("MES 03-27", "2027-03-15").unwrap(),
        "MES 03-27 has its last trading day on 2027-03-19; close it, or roll it to MES 06-27"
    );
    assert_says(&warning("GC 02-27", "2027-02-10").unwrap(), "delivery, on 2027-01-29");
    assert_eq!(warning("SPY", "2027-03-15"), None);
}
