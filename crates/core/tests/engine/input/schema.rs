use pitguard_core::request::Operation::{self, *};
use pitguard_core::request::{BODY_BYTES_MAX, Call, PositionRef, Read, Request, Write};
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Millis, Qty};
use serde_json::{Value, json};

use super::{code, read, read_call, with};
use crate::support::{assert_says, v};

fn buy() -> Value {
    json!({"account": "sim", "instrument": "MES 03-27", "side": "BUY", "qty": 2})
}

fn place(changes: Value) -> Result<Request, Refusal> {
    read(PlaceOrder, with(buy(), &changes))
}

fn position(operation: Operation, changes: Value) -> Result<Request, Refusal> {
    read(operation, with(json!({"account": "sim", "instrument": "MES"}), &changes))
}

/// Each row is a code, then the members that replace those of a market buy.
#[track_caller]
fn check_orders(rows: &str) {
    for (expected, members) in rows.trim().lines().map(|row| row.trim().split_once(' ').unwrap()) {
        let changes: Value = v(&format!("{{{members}}}"));
        assert_eq!(code(&place(changes.clone())), expected, "{members}");
        assert_eq!(code(&read(CheckOrder, with(buy(), &changes))), expected, "{members}");
    }
}

#[test]
fn one_meaning_is_one_request() {
    for changes in [
        json!({"qty": 2.0}),
        json!({"qty": " 2 "}),
        json!({"account": " SIM", "side": "buy ", "instrument": "mesh7"}),
        json!({"order_type": "market", "tif": "day", "wait_ms": "2000.0"}),
        json!({"limit_price": null, "stop_price": "", "stop_loss": "null", "order_type": " "}),
    ] {
        assert_eq!(place(changes), place(json!({})));
    }
    let escaped = r#"{"\u0061ccount":"sim","instrument":"MES\u002003-27","side":"BUY","qty":2e0}"#;
    assert_eq!(read(PlaceOrder, format!("\u{feff}{escaped}\r\n")), place(json!({})));
    let from_map = Call::from_map(PlaceOrder, buy().as_object().unwrap().clone());
    assert_eq!(read_call(&from_map).ok(), place(json!({})).ok());
}

#[test]
fn a_size_is_a_positive_number_on_the_step() {
    check_orders(
        r#"
        OK "qty": 1000000000
        INVALID_QTY "qty": 1000000001
        INVALID_QTY "qty": 0
        INVALID_QTY "qty": -1
        INVALID_QTY "qty": "2.5"
        INVALID_QTY "qty": 2.0000000000000000001
        INVALID_QTY "qty": "1,000"
        INVALID_QTY "qty": "2 lots"
        INVALID_QTY "qty": "NaN"
        INVALID_QTY "qty": 1e999
        INVALID_QTY "qty": true
        INVALID_QTY "qty": [2]
        MISSING_FIELD "qty": null
        MISSING_FIELD "qty": ""
        MISSING_FIELD "qty": "null"
        OK "account": "stocks", "instrument": "SPY", "qty": 0.01
        INVALID_QTY "account": "stocks", "instrument": "SPY", "qty": 0.015
    "#,
    );
}

#[test]
fn prices_fit_the_order_type_and_the_tick() {
    check_orders(
        r#"
        INVALID_PRICE "limit_price": 5000
        INVALID_PRICE "order_type": "MARKET", "stop_price": 5000
        INVALID_PRICE "order_type": "LIMIT"
        OK "order_type": "LIMIT", "limit_price": "5000.25"
        INVALID_PRICE "order_type": "LIMIT", "limit_price": 5000.1
        INVALID_PRICE "order_type": "LIMIT", "limit_price": 0
        INVALID_PRICE "order_type": "LIMIT", "limit_price": true
        INVALID_PRICE "order_type": "LIMIT", "limit_price": 5000, "stop_price": 5000
        OK "order_type": "STOP", "stop_price": 5000
        INVALID_PRICE "order_type": "STOP_LIMIT", "stop_price": 5000
        OK "order_type": "stop_limit", "stop_price": 5000, "limit_price": 5001
        OK "instrument": "CL 05-27", "order_type": "LIMIT", "limit_price": -37.63
        OK "instrument": "ZT 03-27", "order_type": "LIMIT", "limit_price": 104.00390625
        INVALID_PRICE "account": "stocks", "instrument": "SPY", "order_type": "LIMIT", "limit_price": -1
    "#,
    );
    let off_grid = place(json!({"stop_loss": "4990.1"})).unwrap_err();
    assert_says(&off_grid.detail, "use 4990 or 4990.25");
}

#[test]
fn a_brackets_exits_lie_either_side_of_its_entry() {
    check_orders(
        r#"
        INVALID_PRICE "take_profit": 5010
        INVALID_PRICE "stop_loss": 0
        INVALID_PRICE "stop_loss": 5010, "take_profit": 4990
        OK "order_type": "LIMIT", "limit_price": 5000, "stop_loss": 4999.75, "take_profit": 5000.25
        INVALID_PRICE "order_type": "LIMIT", "limit_price": 5000, "stop_loss": 5000
        INVALID_PRICE "order_type": "LIMIT", "limit_price": 5000, "stop_loss": 4990, "take_profit": 5000
        OK "side": "SELL", "order_type": "STOP", "stop_price": 5000, "stop_loss": 5000.25
        INVALID_PRICE "side": "SELL", "order_type": "STOP", "stop_price": 5000, "stop_loss": 4990
        INVALID_PRICE "order_type": "STOP_LIMIT", "stop_price": 5000, "limit_price": 5002, "stop_loss": 5001
    "#,
    );
}

#[test]
fn words_names_and_options_are_checked() {
    check_orders(
        r#"
        INVALID_REQUEST "side": "LONG"
        INVALID_REQUEST "side": 1
        INVALID_REQUEST "order_type": "OTHER"
        INVALID_REQUEST "tif": "IOC"
        INVALID_REQUEST "account": {}
        INVALID_REQUEST "idempotency_key": true
        OK "wait_ms": 30000
        INVALID_REQUEST "wait_ms": 30001
        INVALID_REQUEST "wait_ms": -1
        MISSING_FIELD "account": null
        MISSING_FIELD "side": ""
        INVALID_INSTRUMENT "instrument": "MES"
        INVALID_INSTRUMENT "instrument": "XYZ 03-27"
        INVALID_INSTRUMENT "instrument": ["MES 03-27"]
    "#,
    );
    for (field, letter, most) in [("idempotency_key", "k", 128), ("reason", "é", 2000)] {
        assert_eq!(code(&place(json!({field: letter.repeat(most)}))), "OK");
        assert_eq!(code(&place(json!({field: letter.repeat(most + 1)}))), "INVALID_REQUEST");
    }
    let Ok(Request::Write(_, _, options)) = place(json!({"idempotency_key": 7})) else { panic!() };
    assert_eq!((options.idempotency_key.as_deref(), options.wait), (Some("7"), Millis(2000)));
}

#[test]
fn a_misspelt_field_never_gives_a_naked_entry_or_a_full_close() {
    for (key, meant) in [("stoploss", "stop_loss"), ("quantity", "qty"), ("Side", "side")] {
        let refusal = place(json!({key: null})).unwrap_err();
        assert_eq!(refusal.reason_code, ReasonCode::UnknownField);
        assert_says(&refusal.detail, &format!("nearest is `{meant}`"));
    }
    for unlike_any in ["trailing_stop", "leverage", "x"] {
        let detail = place(json!({unlike_any: 5})).unwrap_err().detail;
        assert_says(&detail, "; the fields are account, instrument,");
    }
    let close = position(ClosePosition, json!({"quantity": 1})).unwrap_err();
    assert_eq!(close.reason_code, ReasonCode::UnknownField);
    assert_says(&close.detail, "reduce_position");
    assert_eq!(code(&position(FlattenAccount, json!({}))), "UNKNOWN_FIELD");
}

#[test]
fn the_position_verbs_take_a_bare_root_and_assume_no_size() {
    let Ok(Request::Write(_, write, _)) = position(ReducePosition, json!({"qty": 1})) else {
        panic!()
    };
    assert_eq!(write, Write::Reduce(PositionRef::Product(v("MES")), Qty::ONE));
    for qty in [json!(null), json!(""), json!("null"), json!(0)] {
        assert!(position(ReducePosition, json!({"qty": qty})).is_err(), "{qty}");
    }
    assert_eq!(
        code(&position(ClosePosition, json!({"instrument": "MES1!"}))),
        "INVALID_INSTRUMENT"
    );
    assert_eq!(code(&position(SetExits, json!({"stop_loss": null}))), "MISSING_FIELD");
    assert_eq!(code(&position(SetExits, json!({"take_profit": 5010.1}))), "INVALID_PRICE");
    assert_eq!(code(&position(SetExits, json!({"take_profit": 5010}))), "OK");
}

#[test]
fn an_order_id_has_two_names_and_any_case() {
    let id = "019b7c5e-8a00-7abc-8def-0123456789ab";
    let cancel = |ids: Value| read(CancelOrder, with(json!({"account": "sim"}), &ids));
    let plain = cancel(json!({"order_id": id}));
    assert_eq!(cancel(json!({"client_order_id": id.to_uppercase(), "order_id": null})), plain);
    assert_eq!(cancel(json!({"client_order_id": id, "order_id": id})), plain);
    assert_eq!(
        code(&cancel(json!({"client_order_id": id, "order_id": "other"}))),
        "INVALID_REQUEST"
    );
}

#[test]
fn a_body_must_be_one_object_that_repeats_no_key() {
    let repeated = buy().to_string().replace('}', r#","q\u0074y":9}"#);
    let oversized = format!("{}{}", buy(), " ".repeat(BODY_BYTES_MAX));
    let deep = format!(r#"{{"qty":{}"#, "[".repeat(100_000));
    for body in ["", "[]", "null", "\"buy\"", "{", "{} {}", &repeated, &oversized, &deep] {
        assert_eq!(code(&read(PlaceOrder, body)), "INVALID_REQUEST", "{body:.40}");
    }
    assert!(read_call(&Call::from_json(GetAccounts, b"{\"\xff\": 1}")).is_err());
    assert_eq!(Call::from_json(PlaceOrder, "€".repeat(2000).as_bytes()).received().len(), 4095);
}

#[test]
fn a_query_is_read_like_a_body() {
    let orders = |pairs: &[(&str, &str)]| {
        read_call(&Call::from_pairs(GetOrders, pairs.iter().map(|&(k, v)| (k.into(), v.into()))))
    };
    let five = Request::Read("sim".into(), Read::Orders { order_id: None, limit: 5 });
    assert_eq!(orders(&[("account", "sim"), ("limit", "5"), ("order_id", "")]), Ok(five));
    let twice = orders(&[("account", "sim"), ("account", "stocks")]).unwrap_err();
    assert_eq!(twice.refusal.reason_code, ReasonCode::InvalidRequest);
}

#[test]
fn an_account_outside_the_token_is_like_one_that_does_not_exist() {
    let refused = |changes| {
        read_call(&Call::from_json(PlaceOrder, with(buy(), &changes).to_string().as_bytes()))
            .unwrap_err()
    };
    let hidden = refused(json!({"account": "secret", "qty": 0.5}));
    assert_eq!((hidden.account, hidden.refusal.reason_code), (None, ReasonCode::UnknownAccount));
    assert!(hidden.refusal.detail.ends_with("you may use: fractions, sim, stocks, travel"));
    assert_eq!(
        refused(json!({"account": "none", "qty": 0})).refusal.reason_code,
        ReasonCode::InvalidQty
    );
    assert_eq!(refused(json!({"account": "SIM", "qty": 0})).account.as_deref(), Some("sim"));
}

#[test]
fn every_schema_is_flat_and_says_what_the_parser_requires() {
    for &operation in Operation::ALL {
        assert_eq!(Operation::from_name(operation.name()), Some(operation));
        let schema = Value::from(operation.tool_schema());
        assert!(schema.get("anyOf").is_none());
        for refused_by_clients in ["oneOf", "allOf", "$ref", "\"type\":[", "\"format\""] {
            assert!(!schema.to_string().contains(refused_by_clients), "{schema}");
        }
        let expected = if schema["required"].is_null() { "OK" } else { "MISSING_FIELD" };
        assert_eq!(code(&read(operation, "{}")), expected);
    }
}

#[test]
fn exactly_the_optional_arguments_admit_null() {
    fn check(object: &Value) {
        let required = object["required"].as_array().cloned().unwrap_or_default();
        for (name, schema) in object["properties"].as_object().unwrap() {
            let admits_null = schema["anyOf"][1] == json!({"type": "null"});
            assert_eq!(admits_null, !required.contains(&json!(name)), "{name}");
            schema["anyOf"][0].get("items").filter(|it| it["type"] == "object").map(check);
        }
    }
    Operation::ALL.iter().for_each(|operation| check(&operation.tool_schema().into()));
}

#[test]
fn a_strict_clients_nulls_are_unset_and_its_zeros_are_refused() {
    let mut strict = buy();
    for name in PlaceOrder.tool_schema()["properties"].as_object().unwrap().keys() {
        strict.as_object_mut().unwrap().entry(name).or_insert(Value::Null);
    }
    assert_eq!(read(PlaceOrder, &strict), place(json!({})));
    for name in ["qty", "limit_price", "stop_price", "stop_loss", "take_profit"] {
        assert!(read(PlaceOrder, with(strict.clone(), &json!({name: 0}))).is_err(), "{name}");
    }
    assert_eq!(place(json!({"verbose": "true"})), place(json!({})));
    assert_eq!(code(&place(json!({"verbose": "very"}))), "INVALID_REQUEST");
}

#[test]
fn a_stock_under_a_dollar_has_four_decimals_and_a_quantity_has_nine() {
    check_orders(
        r#"
        OK "account": "stocks", "instrument": "SNDL", "order_type": "LIMIT", "limit_price": 0.9999
        OK "account": "stocks", "instrument": "SNDL", "stop_loss": 0.4321, "take_profit": 1.01
        INVALID_PRICE "account": "stocks", "instrument": "SNDL", "stop_loss": 0.43215
        INVALID_PRICE "account": "stocks", "instrument": "SNDL", "stop_loss": 1.0001
        INVALID_PRICE "instrument": "CL 03-27", "stop_loss": 0.4321
        OK "account": "fractions", "instrument": "SPY", "qty": 0.123456789
        INVALID_QTY "account": "fractions", "instrument": "SPY", "qty": 0.1234567891
    "#,
    );
}

#[test]
fn an_order_in_another_currency_needs_a_rate_and_getting_out_does_not() {
    let refusal = place(json!({"instrument": "FDXS 03-27"})).unwrap_err();
    assert_eq!(refusal.reason_code, ReasonCode::InvalidInstrument);
    assert_says(&refusal.detail, "`rates = { EUR = ... }`");
    let Ok(Request::Write(_, Write::Place(order), _)) =
        place(json!({"account": "travel", "instrument": "FDXS 03-27"}))
    else {
        panic!("the order was not read")
    };
    assert_eq!(order.spec.point_value, v("1.1"));
    assert_eq!(code(&position(ClosePosition, json!({"instrument": "FDXS"}))), "OK");
    assert_eq!(code(&position(SetExits, json!({"instrument": "FDXS", "stop_loss": 9}))), "OK");
}

#[test]
fn a_position_of_another_asset_class_can_be_closed_by_name() {
    for (account, name) in [("stocks", "MES 03-27"), ("stocks", "NT-41"), ("sim", "NT-41")] {
        let close = position(ClosePosition, json!({"account": account, "instrument": name}));
        let Ok(Request::Write(_, Write::Close(held), _)) = close else { panic!("{close:?}") };
        assert_eq!(held, PositionRef::Instrument(v(name)));
    }
}
