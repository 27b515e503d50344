//! Batches of actions, on the account that `init --stocks` makes.

use pitguard::home::STOCKS_CONFIG;

use super::*;

/// A daemon that holds 4 SPY, bought at 500. `more` is added to its guardrails afterwards.
fn long_four(more: &str) -> (Home, Daemon) {
    let (_, accounts) = STOCKS_CONFIG.split_once("8873\"").unwrap();
    let home = Home::new(accounts);
    let daemon = home.start();
    home.run("sim price SPY 500").ok();
    home.run("sim price QQQ 300").ok();
    submit(&daemon, &json!([{"ticker": "SPY", "action": "buy", "qty": 4}])).is(200, "DONE");
    home.configure(&format!("{accounts}{more}"));
    home.run("config apply").ok();
    (home, daemon)
}

fn submit(agent: &Client, actions: &Value) -> Answer {
    agent.post("/v1/actions", &json!({"account": "sim", "actions": actions}))
}

/// Each fill that the broker reported, given that a decision in the journal has that very size.
fn fills(home: &Home) -> Vec<String> {
    let decisions = home.records("decision");
    let spell = |fill: &Value| {
        let decision = decisions.iter().find(|it| it["order_id"] == fill["order_id"]).unwrap();
        assert_eq!(decision["order"]["qty"], fill["qty"], "{decision}");
        format!("{} {} {}", fill["side"], fill["qty"], fill["instrument"]).replace('"', "")
    };
    home.records("execution").iter().map(spell).collect()
}

#[test]
fn a_sell_with_no_usable_size_sends_nothing_arms_no_cooldown_and_stops_no_sibling() {
    let (home, daemon) = long_four("cooldown_after_exit_s = 600");
    let sell = |pct| json!({"ticker": "SPY", "action": "sell", "pct": pct});
    let mut actions = vec![json!({"ticker": "SPY", "action": "sell"})];
    actions.extend([json!(0), json!(-5), json!(150), json!(true), json!(null)].map(sell));
    let alone = submit(&daemon, &json!(actions)).is(403, "ALL_ACTIONS_REFUSED");
    assert!(alone["results"].as_array().unwrap().iter().all(|it| it["status"] == "DROPPED"));
    assert_eq!(home.records("action_dropped").len(), 6);
    let log = daemon.log_with("action 5");
    assert_eq!(log.lines().filter(|it| it.contains("ERROR") && it.contains("DROPPED")).count(), 6);

    actions.push(json!({"ticker": "SPY", "action": "buy", "pct": 10}));
    actions.push(json!({"ticker": "QQQ", "action": "buy", "pct": 33}));
    submit(&daemon, &json!(actions)).is(200, "PARTIAL");
    assert_eq!(fills(&home), ["BUY 4 SPY", "BUY 1.6 SPY", "BUY 7.92 QQQ"]);
}

#[test]
fn two_of_the_same_request_at_the_same_moment_trade_once() {
    let (home, daemon) = long_four("");
    let half = json!([{"ticker": "SPY", "action": "sell", "pct": 50}]);
    let one = json!({"account": "sim", "instrument": "QQQ", "side": "BUY", "qty": 1});
    let agent: &Client = &daemon;
    let requests: [&(dyn Fn() -> Answer + Sync); 2] =
        [&|| submit(agent, &half), &|| agent.order(&one)];
    for request in requests {
        let answers = std::thread::scope(|scope| {
            [scope.spawn(request), scope.spawn(request)].map(|it| it.join().unwrap())
        });
        assert_eq!(answers.iter().filter(|it| it.text.contains("DUPLICATE_ORDER")).count(), 1);
    }
    assert_eq!(fills(&home), ["BUY 4 SPY", "SELL 2 SPY", "BUY 1 QQQ"]);
}

#[test]
fn all_the_cash_can_move_from_one_stock_to_another_in_one_batch() {
    let (home, daemon) = long_four("");
    let rotate = json!([
        {"ticker": "SPY", "action": "sell", "pct": 100},
        {"ticker": "QQQ", "action": "buy", "pct": 100},
    ]);
    submit(&daemon, &rotate).is(200, "DONE");
    assert_eq!(fills(&home)[1..], ["SELL 4 SPY", "BUY 33.3333 QQQ"]);
    assert_eq!(daemon.get("/v1/accounts/sim")["cash"].to_string(), "0.01");
}

#[test]
fn a_sale_that_is_only_thought_of_or_quoted_is_not_made() {
    let (home, daemon) = long_four("");
    let sell = |pct: u32| json!({"actions": [{"ticker": "SPY", "action": "sell", "pct": pct}]});
    let post =
        |reply: String| daemon.post("/v1/actions", &json!({"account": "sim", "reply": reply}));
    let thought = format!("<think>Perhaps {}? Better not.</think>", sell(100));
    post(format!("{thought} No trade today.")).is(422, "UNPARSEABLE_REPLY");
    let wide = post(format!("昨天：{} 今天：｛“actions”：［］｝", sell(100)));
    assert!(wide.text.contains("full-width"), "{}", wide.text);
    post(format!("{thought}{}", sell(25))).is(200, "DONE");
    assert_eq!(fills(&home), ["BUY 4 SPY", "SELL 1 SPY"]);
}

#[test]
fn the_starter_config_lets_a_portfolio_that_has_gained_move_whole_into_another_stock() {
    let (home, daemon) = long_four("");
    home.run("sim price SPY 600").ok();
    let rotation = json!([
        {"ticker": "SPY", "action": "sell", "pct": 100},
        {"ticker": "QQQ", "action": "buy", "pct": 100},
    ]);
    eventually("the gain", || (daemon.get("/v1/accounts/sim")["equity"] == 10_400).then_some(()));
    let bought = submit(&daemon, &rotation).is(200, "DONE")["results"][1].clone();
    assert!(bought["qty"].as_f64().unwrap() * 300.0 > 10_000.0, "{bought}");
}

#[test]
fn ten_targets_of_a_tenth_spend_everything_and_a_cap_holds_the_next() {
    let (home, daemon) = long_four("max_position_pct = 25");
    let mut tickers = vec!["AA", "BB", "CC", "DD", "EE", "FF", "GG", "HH", "II"];
    for ticker in &tickers {
        home.cli(&["sim", "price", ticker, "50"]).ok();
    }
    tickers.push("SPY");
    let target = |ticker: &str, pct| json!({"ticker": ticker, "action": "target", "pct": pct});
    submit(&daemon, &tickers.iter().map(|it| target(it, 10)).collect()).is(200, "DONE");
    assert_eq!(fills(&home)[1..3], ["SELL 2 SPY", "BUY 20 AA"]);
    assert_eq!(daemon.get("/v1/accounts/sim")["cash"], 0);

    let more = json!([target("AA", 2), target("BB", 26), {"ticker": "QQQ", "action": "buy", "notional": 450}]);
    let answer = submit(&daemon, &more).is(200, "PARTIAL");
    assert_eq!(answer["results"][1]["reason_code"], "MAX_POSITION_PCT");
    assert_eq!(fills(&home)[11..], ["SELL 16 AA", "BUY 1.5 QQQ"]);
}

#[test]
fn several_quotes_come_at_once_however_the_list_is_written() {
    let (_home, daemon) = long_four("");
    let list = |names: Value| json!({"account": "sim", "instruments": names});
    for answer in [
        daemon.get("/v1/quote?account=sim&instruments=QQQ,spy"),
        daemon.get("/v1/quote?account=sim&instruments=QQQ&instruments=SPY"),
        daemon.post("/v1/tools/get_quote", &list(json!(["QQQ", "SPY"]))),
    ] {
        assert_eq!([&answer["quotes"][0]["last"], &answer["quotes"][1]["last"]], [300, 500]);
    }
    daemon.post("/v1/tools/get_quote", &list(json!(vec!["SPY"; 101]))).is(422, "INVALID_REQUEST");
}
