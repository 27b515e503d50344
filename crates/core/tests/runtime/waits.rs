//! `wait_for`, by the time that the runtime is handed.

use pitguard_model::link::BridgeFrame;
use pitguard_model::value::Millis;
use serde_json::{Value, json};

use crate::rig::{BUSY, LINK, MES, PLAIN, Rig, TOKEN};

fn wait_for(rig: &mut Rig, mut arguments: Value) -> Option<Value> {
    arguments["account"] = json!("sim");
    rig.ask(TOKEN, "wait_for", &arguments);
    rig.answers.pop()
}

#[test]
fn a_wait_is_timed_by_the_monotonic_clock_and_wakes_the_runtime() {
    let mut rig = Rig::new(PLAIN);
    assert_eq!(wait_for(&mut rig, json!({"seconds": 0.123})), None);
    rig.now.wall = Millis::seconds(600).after(rig.now.wall);
    rig.input(|_, _| ());
    assert_eq!((rig.answers.len(), rig.runtime.next_wake()), (0, Millis(123)));
    rig.now.mono = Millis(123);
    rig.input(|_, _| ());
    let answer = rig.answers.pop().unwrap();
    assert_eq!((&answer["woke"], &answer["now"]), (&json!("time"), &json!(rig.now.wall)));
}

#[test]
fn a_level_that_is_touched_and_left_within_one_turn_ends_the_wait() {
    let mut rig = Rig::new(PLAIN);
    wait_for(&mut rig, json!({"seconds": 9, "instrument": MES, "above": 5010}));
    rig.input(|engine, now| {
        for last in [5011, 5000] {
            let quote = json!({"type": "quote", "instrument": MES, "last": last});
            engine.link_frame(now, LINK, BridgeFrame::parse(&quote.to_string()));
        }
    });
    let answer = rig.answers.pop().unwrap();
    let found = json!([answer["woke"], answer["reached"], answer["last"]]);
    assert_eq!(found, json!(["price", 5011, 5000]));
}

#[test]
fn waits_write_nothing_and_an_order_gives_them_nothing_to_do() {
    let mut rig = Rig::new(BUSY);
    let head = rig.runtime.head();
    for _ in 0..200 {
        assert_eq!(wait_for(&mut rig, json!({"seconds": 50})), None);
    }
    assert_eq!(rig.runtime.head(), head);

    // Any look at the waits would put the next one off.
    let due_at = rig.runtime.engine().waits_due_at();
    rig.now.mono = Millis(10);
    assert_eq!(rig.order("BUY", 1), "SUBMITTED");
    let order = rig.last("submit");
    rig.update(&order, "WORKING");
    assert_eq!((rig.runtime.engine().waits_due_at(), rig.answers.len()), (due_at, 0));

    rig.fill(&order, 5000);
    assert_eq!(rig.answers.len(), 200);
}

#[test]
fn much_news_comes_in_pages_and_what_is_no_longer_kept_is_owned_up_to() {
    let mut rig = Rig::new(BUSY);
    for number in 1..=1010 {
        rig.frame(
            json!({"type": "execution", "execution_id": number.to_string(), "instrument": MES,
            "side": if number % 2 == 0 { "SELL" } else { "BUY" }, "qty": 1, "price": number,
            "time": rig.now.wall}),
        );
    }
    let mut events = Vec::new();
    loop {
        let page = wait_for(&mut rig, json!({"seconds": 9})).unwrap();
        let listed = page["events"].as_array().unwrap();
        assert!(listed.len() <= 50);
        events.extend(listed.clone());
        if page["more"] != true {
            break;
        }
    }
    assert_eq!(events[0]["type"], "gap");
    let prices: Vec<_> = events[1..].iter().map(|it| it["price"].as_u64().unwrap()).collect();
    assert_eq!(prices, Vec::from_iter(11..=1010));
}
