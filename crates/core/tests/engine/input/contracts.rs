use pitguard_model::contracts::AssetClass::{Equities, Futures};
use pitguard_model::contracts::Contracts;
use pitguard_model::refusal::ReasonCode;
use pitguard_model::value::Qty;

use super::TODAY;
use crate::support::{assert_says, v};

fn future(text: &str) -> Result<String, String> {
    let read = Contracts::default().read(Futures, text, TODAY);
    read.map(|(instrument, _)| instrument.to_string()).map_err(|refusal| {
        assert_eq!(refusal.reason_code, ReasonCode::InvalidInstrument);
        refusal.detail
    })
}

#[test]
fn every_spelling_of_every_root_has_one_name() {
    let spellings = [
        "_ 03-27",
        "_ MAR27",
        "_H7",
        "_ 3-27",
        "_H27",
        "_H2027",
        "CME_MINI:_H2027",
        "/_H7",
        " _  03-2027 ",
        "_ H7",
        "_ Mar 27",
        "_\u{a0}03-27",
    ];
    for root in Contracts::default().roots() {
        for spelling in spellings {
            let (head, tail) = spelling.rsplit_once('_').unwrap();
            let text = format!("{head}{root}{tail}");
            assert_eq!(future(&text), Ok(format!("{root} 03-27")), "{text}");
            assert_eq!(future(&text.to_lowercase()), future(&text));
        }
    }
}

#[test]
fn month_codes_and_one_digit_years_are_read() {
    for (month, code) in (1..).zip("FGHJKMNQUVXZ".chars()) {
        assert_eq!(future(&format!("CL{code}8")), Ok(format!("CL {month:02}-28")));
    }
    assert_eq!(future("MESZ6"), Ok("MES 12-26".into()));
    assert_eq!(future("MESZ5"), Ok("MES 12-35".into()));
}

#[test]
fn a_name_with_no_fixed_contract_is_refused_with_the_front_one() {
    for text in ["MES", "/MES", "MES1!", "MES ##-##", "@MES", "MES=F", "CME_MINI:MES1!", "@MESH27"]
    {
        assert_says(&future(text).unwrap_err(), "the front contract is MES 03-27");
    }
    assert_says(&future("CL").unwrap_err(), "CL MM-YY");
}

#[test]
fn nothing_is_matched_by_a_part_of_its_name() {
    for text in [
        "XMESH7",
        "MESS 03-27",
        "ME 03-27",
        "MES 13-27",
        "MES 00-27",
        "MES 03-7",
        "MESA7",
        "MESH",
        "MESH027",
        "MESH1927",
        "MES MAR7",
        "MES 03-27 06-27",
        "MESH7-MESM7",
        "H7",
        "7",
        "MÉSH7",
        "é7",
        "SPY",
    ] {
        assert!(future(text).is_err(), "{text}");
    }
    assert_says(&future("FDXS 03-27").unwrap_err(), "[instruments.FDXS]");
}

#[test]
fn a_ticker_is_never_read_as_a_contract() {
    let stock = |text| Contracts::default().read(Equities, text, TODAY).ok();
    for (text, name) in [(" spy ", "SPY"), ("$SPY", "SPY"), ("NYSE:brk.b", "BRK.B"), ("ES", "ES")] {
        let (instrument, spec) = stock(text).unwrap();
        assert_eq!((instrument, spec.tick_size, spec.point_value), (v(name), v("0.01"), v("1")));
    }
    for text in ["MES 03-27", "LSE:SHEL", "=SUM(A1)", "SPY, QQQ"] {
        assert_eq!(stock(text), None, "{text}");
    }
}

#[test]
fn a_tick_is_worth_what_the_exchange_says() {
    let ticks = "ES 12.5, MES 1.25, NQ 5, MNQ 0.5, YM 5, MYM 0.5, RTY 5, M2K 0.5, CL 10, MCL 1, NG 10, \
        GC 10, MGC 1, SI 25, SIL 5, HG 12.5, ZB 31.25, ZN 15.625, ZF 7.8125, ZT 7.8125, 6E 6.25, \
        M6E 1.25, 6B 6.25, 6J 6.25, ZC 12.5, ZS 12.5, ZW 12.5, MBT 0.5, MET 0.05";
    for (root, worth) in ticks.split(", ").map(|pair| pair.split_once(' ').unwrap()) {
        let spec = Contracts::default().product(v(root)).unwrap();
        assert_eq!(spec.value(Qty::ONE, spec.tick_size), v(worth), "{root}");
    }
}

#[test]
fn micros_count_as_a_share_of_their_parents() {
    let contracts = Contracts::default();
    for (root, sibling, ten_are) in [
        ("MES", Some("ES"), "1"),
        ("ES", Some("MES"), "10"),
        ("SIL", Some("SI"), "2"),
        ("MBT", None, "10"),
        ("FDXS", None, "10"),
    ] {
        assert_eq!(contracts.sibling(v(root)), sibling.map(v));
        assert_eq!(contracts.in_full_contracts(v(root), Qty::whole(10)), v(ten_are));
    }
}

#[test]
fn the_front_contract_moves_on_the_monday_before_expiry() {
    for (today, front) in [
        ("2027-03-14", "MNQ 03-27"),
        ("2027-03-15", "MNQ 06-27"),
        ("2027-04-01", "MNQ 06-27"),
        ("2027-12-31", "MNQ 03-28"),
    ] {
        assert_eq!(Contracts::default().front(v("MNQ"), v(today)), Some(v(front)));
    }
}
