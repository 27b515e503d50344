use pitguard_brokers::simulator::replay::{self, ReplayError};

use crate::harness::{Harness, STOCKS, n};

const BARS: &str = "500 499.5 502 501.25 501 1503 498 499";

/// The prices of a file named SPY.csv, or why it has none.
fn prices(text: impl AsRef<[u8]>) -> String {
    match replay::read(text.as_ref(), None, "SPY.csv") {
        Ok(steps) => steps.iter().map(|step| step.price.to_string()).collect::<Vec<_>>().join(" "),
        Err(error) => error.to_string(),
    }
}

#[test]
fn each_tools_bars_read_the_same() {
    for file in [
        "20270104 093100;500;502;499.5;501.25;90\n20270104 093200;501;1503;498;499;80\n",
        "20270104;500;502;499,5;501,25;90\r\n20270105;501;1503;498;499;80",
        "Date,Open,High,Low,Close,Adj Close,Volume\n2027-01-04,500,502,499.5,501.25,1,90\n\
         2027-01-05,null,null,null,null,null,null\n2027-01-06,501,1503,498,499,1,80\n",
        "Price,Close,High,Low,Open\nTicker,SPY,SPY,SPY,SPY\nDate,,,,\n\
         2027-01-04,501.25,502,499.5,500\n2027-01-05,499,1503,498,501\n",
        "time,open,high,low,close,MA\n1799074800,500,502,499.5,501.25,NaN\n1799074860,501,1503,498,499,\n",
        "time,open,high,low,close\n2027-11-07T01:59:00-04:00,500,502,499.5,501.25\n\
         2027-11-07T01:00:00-05:00,501,1503,498,499\n",
        "\u{feff}My prices, saved\n\n DATE \tOpen\tHigh\tLow\tClose*\n\t\t\n\
         Jan 5, 2027\t$501.00\t$1,503.00\t$498\t$499\nJan 5, 2027\t1.966 Dividend\nJan 5, 2027\t4:1 Stock Splits\nJan 4, 2027\t$500\t$502\t$499.50\t$501.25\n",
        "sep=;\rDate;Time;Open;High;Low;Close\r31.01.2027;9:30;500;502;499,5;501,25\r\
         01.02.2027;9:30;501;1.503,00;498;499\r",
        "Date,Open,High,Low,Close\n1/2/27,501,\"1,503\",498,499\n31/1/27,500,502,499.5,501.25\n",
    ] {
        assert_eq!(prices(file), BARS, "{file}");
    }
}

#[test]
fn ticks_give_their_last_price() {
    for file in [
        "20270104 093100;500.25;1\n20270104 093100;500.5;3\n",
        "20270104 093100 0040000;500.25;500;500.25;1\n20270104 093100 0080000;500.5;500.25;500.5;3",
    ] {
        assert_eq!(prices(file), "500.25 500.5", "{file}");
    }
    let utf16 = "\u{feff}SPY\t500.25\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    assert_eq!(prices(utf16.collect::<Vec<_>>()), "500.25");
}

#[test]
fn lists_name_their_own_instruments() {
    for file in [
        "SPY,500.25\nMES 03-27,5000\n",
        "Closing prices\nSPY;500,25\nMES 03-27;5000\n",
        "```csv\nSPY,500.25\nMES 03-27,5000\nTotal,5500.25\n```\n",
        "# today\nSPY   500.25\nMES 03-27 5000\n",
        "Price,Symbol\n500.25,SPY\n5000,\"MES 03-27\"\n",
        "2027-01-04,SPY,500.25\n2027-01-04,MES 03-27,5000\n",
    ] {
        let steps = replay::read(file.as_bytes(), None, "prices.csv").unwrap();
        let read: Vec<_> =
            steps.iter().map(|step| (step.instrument.as_str(), step.price)).collect();
        assert_eq!(read, [("SPY", n("500.25")), ("MES 03-27", n("5000"))], "{file}");
        let one_for_all = replay::read(file.as_bytes(), Some("QQQ"), "prices.csv");
        assert_eq!(one_for_all, Err(ReplayError::SeveralInstruments));
    }
}

#[test]
fn the_instrument_comes_from_the_option_or_the_files_name() {
    let named = |option, file_name| {
        replay::read(b"20270104;500", option, file_name)
            .map(|steps| steps[0].instrument.to_string())
    };
    for (file_name, symbol) in [
        ("MES 03-27.Last.txt", "MES 03-27"),
        ("CME_MINI_MESH2027, 5.csv", "MESH2027"),
        ("BRK.B (1).csv", "BRK.B"),
    ] {
        assert_eq!(named(None, file_name).unwrap(), symbol);
    }
    assert_eq!(named(Some("qqq"), "SPY.csv").unwrap(), "qqq");
    assert_eq!(named(None, "prices.csv"), Err(ReplayError::NoInstrument));
}

#[test]
fn a_bad_row_is_named_by_its_line() {
    for (file, error) in [
        ("ticker,price\r\n\r\nSPY,500\r\n\r\n\r\nQQQ,abc\r\n", "line 6: \"abc\" is not a price"),
        ("SPY,5x0\nQQQ,400\n", "line 1: \"5x0\" is not a price"),
        ("SPY,500\nQQQ\n", "line 2: a price is missing"),
        ("SPY,500\n,400\n", "line 2: the ticker is missing"),
        ("SPY,500\nQQQ,0\n", "line 2: \"0\" is not a price"),
        ("SPY,500\nQQQ,1,400.50\n", "line 2: it has 3 values, not 2"),
        ("SPY;1,234\n", "line 1: the comma in \"1,234\" may mark"),
        ("SPY;1.5\nQQQ;1,5\n", "line 2: \"1,5\" is not a price"),
        ("20270104;5;4;6;5;1\n", "line 1: the high, 4, is below the low, 6"),
        (
            "20270104;5;6;4;5;1\n20270105;51;53;49;5",
            "line 2: the open, 51, or the close, 5, is outside",
        ),
        ("20270104;7;6;4;5;1\n", "line 1: the open, 7,"),
        ("date,close\n2027-01-04,5\n2027-02-30,6\n", "line 3: \"2027-02-30\" is not a date"),
        ("date,close\n01/02/2027,5\n02/01/2027,6\n", "the order of the rows depends"),
        ("date,close\n", "the file has no prices"),
        ("", "the file has no prices"),
    ] {
        assert!(prices(file).starts_with(error), "{file}: {}", prices(file));
    }
}

#[test]
fn a_stop_fills_at_its_price_inside_a_bar_and_at_the_open_after_a_gap() {
    for (bar, filled_at) in [("5000;5001;4980;4999", "4990"), ("4985;5001;4980;4999", "4985")] {
        let mut harness = Harness::pinned();
        harness.bracket("BUY 1");
        let file = format!("20270104 093100;{bar};1");
        for step in replay::read(file.as_bytes(), None, "MES 03-27.Last.txt").unwrap() {
            harness.sim.play(harness.now, &step).unwrap();
        }
        assert_eq!(harness.books().executions()[1].price, n(filled_at));
    }
}

#[test]
fn one_bar_can_fill_an_entry_and_then_its_stop_at_its_own_price() {
    let mut harness = Harness::pinned();
    harness.bracket("BUY 1 LIMIT 4995");
    let file = b"20270104 093100;5000;5001;4980;4999;1";
    for step in replay::read(file, None, "MES 03-27.Last.txt").unwrap() {
        harness.sim.play(harness.now, &step).unwrap();
    }
    let prices: Vec<_> = harness.books().executions().iter().map(|fill| fill.price).collect();
    assert_eq!(prices, [n("4995"), n("4990")]);
}

#[test]
fn float_noise_is_dropped_and_a_bad_ticker_is_found_before_anything_plays() {
    let mut harness = Harness::new(STOCKS);
    let steps = replay::read(b"SPY,472.6499938964844\nA B C,12.3425", None, "").unwrap();
    assert!(
        harness.sim.check(harness.now, &steps).unwrap_err().to_string().starts_with("line 2: ")
    );
    harness.sim.play(harness.now, &steps[0]).unwrap();
    let received = harness.order_with("a", "BUY 1", serde_json::json!({"instrument": "SPY"}));
    assert_eq!(received[1], "Add BUY 1 at 472.65");
}

#[test]
fn a_yfinance_file_of_several_tickers_plays_each_or_the_one_that_is_named() {
    for header in ["Price,Close,Close\nTicker,QQQ,SPY", "Ticker,QQQ,SPY\nPrice,Close,Close"] {
        let file = format!("{header}\nDate,,\n2027-01-04,,500\n2027-01-05,401,501\n");
        let read = |instrument| {
            let steps = replay::read(file.as_bytes(), instrument, "")?;
            Ok(Vec::from_iter(steps.iter().map(|it| format!("{} {}", it.instrument, it.price))))
        };
        assert_eq!(read(None).unwrap(), ["SPY 500", "QQQ 401", "SPY 501"]);
        assert_eq!(read(Some("spy")).unwrap(), ["spy 500", "spy 501"]);
        assert_eq!(read(Some("TLT")), Err(ReplayError::SeveralInstruments));
    }
    assert_eq!(prices("20270104;5;6;4;6.000000001;1"), "5 4 6 6.000000001");
}
