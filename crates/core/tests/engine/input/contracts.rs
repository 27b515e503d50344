use pitguard_model::contracts::AssetClass::{Equities, Futures};
use pitguard_model::contracts::Contracts;
use pitguard_model::link::{BridgeFrame, DaemonFrame, Spellings};
use pitguard_model::refusal::ReasonCode;
use pitguard_model::value::{Instrument, Qty};
use pitguard_risk::config::Config;
use serde_json::{Value, json};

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
    assert_says(&future("CL").unwrap_err(), "the front contract is CL 02-27");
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
    for text in ["MES 03-27", "LSE:SHEL", "=SUM(A1)", "SPY, QQQ", "SPY QQQ", "NT-41"] {
        assert_eq!(stock(text), None, "{text}");
    }
}

#[test]
fn a_tick_is_worth_what_the_exchange_says() {
    let ticks = "ES 12.5, MES 1.25, NQ 5, MNQ 0.5, YM 5, MYM 0.5, RTY 5, M2K 0.5, CL 10, MCL 1, NG 10, \
        GC 10, MGC 1, SI 25, SIL 5, HG 12.5, ZB 31.25, ZN 15.625, ZF 7.8125, ZT 7.8125, 6E 6.25, \
        M6E 1.25, 6B 6.25, 6J 6.25, ZC 12.5, ZS 12.5, ZW 12.5, MBT 0.5, MET 0.05";
    for (root, worth) in ticks.split(", ").map(|pair| pair.split_once(' ').unwrap()) {
        let spec = Contracts::default().product(v(root)).unwrap().spec;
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
fn every_spelling_of_a_share_class_is_one_stock() {
    for text in ["BRK.B", "BRK-B", "BRK/B", "brk b"] {
        let (read, _) = Contracts::default().read(Equities, text, TODAY).unwrap();
        let stored: Instrument = serde_json::from_value(json!(text)).unwrap();
        assert_eq!((read, stored), (v("BRK.B"), v("BRK.B")));
        assert_eq!((read.to_string(), json!(stored)), ("BRK.B".into(), json!("BRK.B")));
    }
    for name in ["NT-41", "BTC-USD", "BRKB", "BRK.A"] {
        assert_eq!(v::<Instrument>(name).to_string(), name);
    }
}

#[test]
fn a_bridge_is_sent_its_own_spelling_of_a_share_class() {
    let sent = |spellings: &Spellings, asked: &str| {
        let (instrument, _) = Contracts::default().read(Equities, asked, TODAY).unwrap();
        let frame = DaemonFrame::Subscribe { request_id: "r".into(), instrument };
        v::<Value>(&spellings.write(&frame).unwrap())["instrument"].clone()
    };
    let mut spellings = Spellings::default();
    assert_eq!(["BRK-B", "BRK/B"].map(|asked| sent(&spellings, asked)), ["BRK-B", "BRK.B"]);
    for spelled in ["BRK-B", "BRK B", "BRK.B"] {
        let quote = json!({"type": "quote", "instrument": spelled, "last": 500});
        spellings.learn(&BridgeFrame::parse(&quote.to_string()).unwrap());
        assert_eq!(["BRK.B", "BRK-B"].map(|asked| sent(&spellings, asked)), [spelled; 2]);
    }
}

#[test]
fn look_alikes_are_other_months_siblings_share_classes_and_slips() {
    let held = ["MES 06-27", "ES 03-27", "MNQ 03-27", "BRK.A", "GOOGL", "SPY", "V"].map(v);
    for (asked, alike) in [
        ("MES 03-27", "[MES 06-27, ES 03-27]"),
        ("BRK.B", "[BRK.A]"),
        ("BRK", "[BRK.A]"),
        ("GOOG", "[GOOGL]"),
        ("SYP", "[SPY]"),
        ("SPY", "[]"),
        ("F", "[]"),
    ] {
        assert_eq!(format!("{:?}", Contracts::default().look_alikes(v(asked), held)), alike);
    }
}

#[test]
fn a_holding_is_valued_in_the_accounts_currency_or_gets_a_remedy() {
    let config = Config::load(
        "accounts.futures = { broker_account = 'A', rates.EUR = 1.0837 }
        accounts.stocks = { broker_account = 'B', asset_class = 'equities' }
        accounts.euros = { broker_account = 'C', currency = 'eur' }
        [instruments]
        FDXS = { tick_size = 1, point_value = 1, currency = 'EUR' }
        PL = { tick_size = 0.1, point_value = 50 }
        SPY = { tick_size = 0.01, point_value = 1 }
        NT-41 = { tick_size = 0.01, point_value = 100 }
        CL.tick_size = 0.02
        '$MET' = {}
        '$SAP'.currency = 'EUR'",
    )
    .unwrap();
    for (account, held, says) in [
        ("futures", "FDXS 03-27", "worth 1.0837."),
        ("euros", "FDXS 03-27", "worth 1."),
        ("stocks", "FDXS 03-27", "priced in EUR, and the account is kept in USD"),
        ("euros", "MES 03-27", "`rates = { USD = ... }`"),
        ("stocks", "MES 03-27", "worth 5."),
        ("stocks", "PL", "worth 1."),
        ("stocks", "SAP", "priced in EUR"),
        ("stocks", "NT-41", "worth 100."),
        ("stocks", "NT-42", "[instruments.NT-42]"),
        ("futures", "SPY", "worth 1."),
        ("futures", "QQQ", "[instruments.QQQ]"),
        ("futures", "BRK-B", "[instruments.\"BRK.B\"]"),
        ("futures", "CL", "[instruments.\"$CL\"]"),
        ("futures", "MET", "worth 1."),
        ("futures", "MET 03-27", "worth 0.1."),
    ] {
        let said = match config.accounts[account].valuation(v(held)) {
            Ok(spec) => format!("worth {}.", spec.point_value),
            Err(unvalued) => unvalued.to_string(),
        };
        assert_says(&said, says);
    }
    assert_eq!(config.accounts["futures"].spec(v("SPY")), None);
}
