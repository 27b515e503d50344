//! What happens in a run, step by step.

mod agent;

use jiff::SignedDuration;
use pitguard_brokers::simulator::{Fault, replay};
use pitguard_core::engine::{Engine, OperatorRequest};
use pitguard_core::request::Call;
use pitguard_journal::Storage;
use pitguard_model::value::{Millis, Now, OrderType, Price, Qty, Terms};

use self::agent::{Agent, AgentRequest};
use crate::judge::{Breaches, BrokerBooks, Rule, Verdict};
use crate::plan::{Access, AccountPlan, Listing, Market, Plan, setup_error};
use crate::rng::Rng;
use crate::tally::Tally;
use crate::world::World;
use crate::world::daemon::Daemon;

const STEPS: u32 = 300;
const STEPS_A_DAY: u32 = 150;
/// Time for a close to fail, to be owed again a minute later, and to succeed.
const RECOVERS_WITHIN_S: u32 = 150;
const SECOND: Millis = Millis::seconds(1);

/// What a run reached.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// How often each thing happened.
    pub tally: Tally,
    /// The days on which a loss limit was watched, and those that went beyond it.
    pub breaches: Breaches,
    /// The journal's last `SEQ:HASH`, which stands for the whole run.
    pub head: Option<String>,
}

/// Runs one seed. With `trace`, every frame and record is printed.
pub fn run_seed(seed: u64, trace: bool) -> Verdict<Report> {
    let mut rng = Rng::new(seed);
    let plan = Plan::any(&mut rng)?;
    let mut run = Run::begin(World::new(&plan, rng, trace)?)?;
    (0..STEPS).try_for_each(|_| run.step())?;
    run.end_flat()?;
    Ok(run.report())
}

/// Trades one evaluation account for some `days`, each of which ends flat.
pub fn run_days(seed: u64, days: u32, budget: bool, trace: bool) -> Verdict<Report> {
    let mut rng = Rng::new(seed);
    let plan = Plan::evaluation(&mut rng, budget)?;
    let mut run = Run::begin(World::new(&plan, rng, trace)?)?;
    run.keeps_to_the_day = true;
    for day in 1..=days {
        (0..STEPS_A_DAY).try_for_each(|_| run.step())?;
        run.end_flat()?;
        if day < days {
            run.world.sleep(Millis::seconds(u64::from(day) * 86_400) - run.world.now.mono);
            run.recover()?;
        }
    }
    Ok(run.report())
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Ask,
    Repeat,
    MovePrice,
    Pause,
    StartFault,
    ClearFaults,
    TradeByHand,
    AnswerHeld,
    Kill,
    Unkill,
    DeleteKillFile,
    Restrict,
    CutLink,
    Crash,
    FailDisk,
    JumpClock,
    Sleep,
    Recover,
}

const WEIGHTS: &[(u32, Step)] = &[
    (400, Step::Ask),
    (25, Step::Repeat),
    (330, Step::MovePrice),
    (50, Step::Pause),
    (45, Step::StartFault),
    (40, Step::ClearFaults),
    (8, Step::TradeByHand),
    (100, Step::AnswerHeld),
    (3, Step::Kill),
    (25, Step::Unkill),
    (4, Step::DeleteKillFile),
    (1, Step::Restrict),
    (8, Step::CutLink),
    (6, Step::Crash),
    (6, Step::FailDisk),
    (6, Step::JumpClock),
    (2, Step::Sleep),
    (8, Step::Recover),
];

struct Run<'a> {
    world: World<'a>,
    /// The weights of the steps that the plan allows.
    weights: Vec<(u32, Step)>,
    last_asked: Option<AgentRequest>,
    steps_until_crash: Option<i32>,
    keeps_to_the_day: bool,
}

impl<'a> Run<'a> {
    fn begin(mut world: World<'a>) -> Verdict<Self> {
        let plan = world.plan;
        let is_allowed = |(_, step): &(u32, Step)| match step {
            Step::TradeByHand => plan.faults.contains(&Fault::ManualTrade),
            Step::AnswerHeld => plan.accounts.iter().any(|account| account.limits.human_confirm),
            Step::Restrict | Step::CutLink | Step::Crash => plan.market != Market::Gentle,
            Step::FailDisk => plan.disk_fails,
            Step::JumpClock => plan.clock_jumps,
            _ => true,
        };
        // One stock and one future in some runs are left to themselves: unpriced, and wandering.
        let pins_all = plan.market != Market::Wild || world.rng.chance(80);
        for listing in plan.accounts.iter().flat_map(|account| &account.listings) {
            if pins_all || !["QQQ", "MNQ 03-28"].contains(&listing.name) {
                world
                    .broker
                    .set_price(world.now, listing.name, listing.opening)
                    .map_err(setup_error)?;
            }
        }
        let weights = WEIGHTS.iter().copied().filter(is_allowed).collect();
        let (last_asked, steps_until_crash) = (None, None);
        let mut run =
            Self { world, weights, last_asked, steps_until_crash, keeps_to_the_day: false };
        run.world.poll_broker()?;
        run.recover()?;
        Ok(run)
    }

    fn report(self) -> Report {
        let World { tally, judge, home, .. } = self.world;
        Report { tally, breaches: judge.breaches(), head: home.disk.head().ok().flatten() }
    }

    fn step(&mut self) -> Verdict {
        let Some(step) = self.world.rng.weighted(&self.weights) else { return Ok(()) };
        self.world.trace(format_args!("step    {step:?}"));
        self.take(step)?;
        self.world.poll_broker()?;
        self.world.commit()?;
        self.steps_until_crash = self.steps_until_crash.map(|steps| steps - 1);
        if self.steps_until_crash.take_if(|steps| *steps < 0).is_some() {
            self.crash()?;
        } else if self.world.rng.chance(30) {
            self.start_daemon()?;
        }
        let longest = self.world.rng.one_of([0, 50, 1000]);
        let pause = self.world.rng.millis(0..=longest);
        self.world.wait(pause)
    }

    fn take(&mut self, step: Step) -> Verdict {
        let world = &mut self.world;
        match step {
            Step::Ask => self.ask(),
            Step::Repeat => (0..world.rng.one_of([1, 1, 1, 12])).for_each(|_| self.repeat()),
            Step::MovePrice => self.move_price()?,
            Step::Pause => {
                let longest = world.rng.one_of([2_000, 2_000, 6_000, 20_000]);
                let pause = world.rng.millis(0..=longest);
                world.wait(pause)?;
            }
            Step::StartFault => self.start_fault(),
            Step::ClearFaults => {
                let one = world.rng.any(world.broker.faults()).filter(|_| world.rng.chance(50));
                world
                    .broker
                    .clear_faults(world.now, one.map(|on| on.1), None)
                    .map_err(setup_error)?;
            }
            Step::TradeByHand => self.trade_by_hand()?,
            Step::AnswerHeld => self.answer_held(),
            Step::Kill => self.kill(),
            Step::Unkill => self.unkill(),
            Step::DeleteKillFile => self.delete_kill_file(),
            Step::Restrict => {
                let access = world.rng.one_of([Access::ReadOnly, Access::Denied, Access::Unarmed]);
                self.set_access(access)?;
            }
            Step::CutLink => self.cut_links(),
            Step::Crash => {
                self.steps_until_crash = Some(world.rng.number(0..=6));
                world.daemon.iter_mut().for_each(|daemon| daemon.expect_crash(&world.home));
            }
            Step::FailDisk => self.set_disk(!self.world.home.disk_is_sound),
            Step::JumpClock => {
                let seconds = world.rng.one_of([0, 0, 3, -3, 90, -90, 90_000, -90_000]);
                world.skew = SignedDuration::from_secs(seconds);
                world.tally.count("clock jump");
                world.judge.clock_jumped();
            }
            Step::Sleep if self.keeps_to_the_day => {}
            Step::Sleep => self.sleep()?,
            Step::Recover => self.recover()?,
        }
        Ok(())
    }

    /// An account, something that it trades, and the price of that.
    fn pick(&mut self) -> Option<(&'a AccountPlan, Listing, Price)> {
        let world = &mut self.world;
        let account = world.rng.any(&world.plan.accounts)?;
        let listing = *world.rng.any(&account.listings)?;
        Some((account, listing, world.judge.price(listing.instrument).unwrap_or(listing.opening)))
    }

    fn with_engine<T>(&mut self, act: impl FnOnce(&mut Engine, Now) -> T) -> Option<T> {
        let (now, daemon) = (self.world.daemons_now(), self.world.daemon.as_mut()?);
        daemon.look_for_kill_file(&self.world.home, now);
        Some(act(daemon.engine_mut(), now))
    }

    fn operate(&mut self, request: OperatorRequest) -> bool {
        self.with_engine(|engine, now| engine.operate(now, request, None).is_ok()) == Some(true)
    }

    fn ask(&mut self) {
        let Some((account, listing, last)) = self.pick() else { return };
        let World { rng, broker, plan, .. } = &mut self.world;
        let (stops_percent, usual_size) = match plan.market {
            _ if self.keeps_to_the_day => (100, 10),
            Market::Orderly => (95, 3),
            Market::Wild | Market::Gentle => (55, 3),
        };
        let agent =
            |books| Agent { rng, account, books, listing, last, stops_percent, usual_size }.ask();
        self.last_asked = broker.books(account.name).map(agent);
        self.repeat();
    }

    fn repeat(&mut self) {
        let (now, Some((operation, body))) = (self.world.daemons_now(), &self.last_asked) else {
            return;
        };
        if let Some(daemon) = &mut self.world.daemon {
            daemon.call(&self.world.home, now, Call::from_json(*operation, body.as_bytes()));
        }
    }

    fn move_price(&mut self) -> Verdict {
        let Some((_, listing, last)) = self.pick() else { return Ok(()) };
        let world = &mut self.world;
        let fills_in_parts = world.broker.faults().iter().any(|on| on.1 == Fault::PartialFills);
        let (ticks, traded_through) = match world.plan.market {
            Market::Wild => (world.rng.one_of([4, 20, 60]), world.rng.chance(50)),
            // What a part fill leaves of a stop would be filled at the far end of a sweep.
            Market::Orderly if fills_in_parts => (2, false),
            // A jump of two ticks costs an entry and its stop at most a tick each.
            Market::Orderly => world.rng.one_of([(2, false), (20, true), (60, true)]),
            Market::Gentle => (12, false),
        };
        let stays = match world.plan.market {
            Market::Wild => world.judge.wanders(listing.instrument),
            Market::Orderly | Market::Gentle => {
                world.wait_for_quiet()?;
                let books = BrokerBooks { now: world.now.wall, broker: &world.broker };
                !world.link_is_quiet() || world.judge.could_slip(books)
            }
        };
        if !stays {
            let price = last + listing.tick.times(world.rng.number(-ticks..=ticks).into());
            let step =
                replay::Step { instrument: listing.name.into(), price, traded_through, line: 0 };
            world.broker.play(world.now, &step).map_err(setup_error)?;
            world.poll_broker()?;
            if world.plan.market != Market::Wild {
                world.wait_for_quiet()?;
            }
        }
        Ok(())
    }

    fn start_fault(&mut self) {
        let world = &mut self.world;
        let (fault, account) =
            (world.rng.any(&world.plan.faults), world.rng.any(&world.plan.accounts));
        if let Some((&fault, account)) = fault.zip(account)
            && world.broker.start_fault(world.now, fault, Some(account.name)).is_ok()
        {
            world.trace(format_args!("fault   {fault} on {}", account.name));
            world.tally.count_fault(fault);
            world.judge.fault_started(account.name, fault);
        }
    }

    fn trade_by_hand(&mut self) -> Verdict {
        let Some((account, listing, last)) = self.pick() else { return Ok(()) };
        let world = &mut self.world;
        let (side, qty) = (world.rng.side(), Qty::whole(world.rng.number(1..=3)));
        let market = Terms::market(listing.instrument, side, qty);
        let away = side.signed(listing.tick.times(world.rng.number(1..=40).into()));
        let terms = world.rng.one_of([
            market,
            Terms { order_type: OrderType::Limit, limit_price: Some(last - away), ..market },
            Terms { order_type: OrderType::Stop, stop_price: Some(last + away), ..market },
        ]);
        world.judge.fault_started(account.name, Fault::ManualTrade);
        world.broker.trade_by_hand(world.now, account.name, terms).map_err(setup_error)
    }

    fn answer_held(&mut self) {
        let Some(id) = self.world.judge.take_held() else { return };
        if self.world.rng.chance(85) {
            self.world.judge.approve(id.clone());
            self.operate(OperatorRequest::Approve(id));
        } else {
            self.operate(OperatorRequest::Deny(id));
        }
    }

    fn kill(&mut self) {
        let flatten = self.world.rng.chance(50);
        self.world.home.kill_file.get_or_insert_default();
        self.world.judge.is_killed = true;
        if flatten
            && self.with_engine(|engine, now| engine.kill(now, "operator", "", true)).is_some()
        {
            self.world.judge.expect_flatten(&self.world.home);
        }
    }

    /// Puts right what an operator would notice first.
    fn unkill(&mut self) {
        if self.world.home.disk_is_sound && self.world.judge.is_killed {
            self.world.judge.is_being_unkilled = self.operate(OperatorRequest::Unkill);
        }
    }

    /// An engagement that has been journaled must outlive its file.
    fn delete_kill_file(&mut self) {
        if self.world.judge.kill_is_journaled() {
            self.world.home.kill_file = None;
        }
    }

    fn set_access(&mut self, access: Access) -> Verdict {
        // What is already due is still done under the old config.
        self.with_engine(|engine, now| engine.tick(now));
        self.world.commit()?;
        if self.world.judge.set_access(access) {
            self.world.home.config = self.world.plan.daemons_config(access)?;
            self.operate(OperatorRequest::ApplyConfig(Box::new(self.world.home.config.clone())));
        }
        Ok(())
    }

    fn set_disk(&mut self, is_sound: bool) {
        let world = &mut self.world;
        let is_full = !is_sound && world.rng.chance(50);
        world.home.disk_is_sound = is_sound;
        world.home.disk.set_room(is_full.then(|| world.rng.up_to(3000)));
        world.home.disk.fail_syncs(!is_sound && !is_full);
        if !is_sound {
            world.tally.count("disk failure");
            world.judge.disturb();
        }
    }

    fn cut_links(&mut self) {
        let commands_arrive = self.world.rng.chance(50);
        self.world.cut_links(commands_arrive);
        self.world.judge.disturb();
    }

    fn sleep(&mut self) -> Verdict {
        let world = &mut self.world;
        if world.plan.market == Market::Gentle {
            self.recover()?;
        }
        self.world.cut_links(false);
        self.world.judge.disturb();
        let hours = self.world.rng.one_of([1, 9, 24, 100]);
        self.world.sleep(Millis::seconds(hours * 3600));
        self.world.tally.count("sleep");
        if self.world.plan.market == Market::Gentle { self.recover() } else { Ok(()) }
    }

    fn crash(&mut self) -> Verdict {
        let world = &mut self.world;
        let Some(daemon) = world.daemon.take() else { return Ok(()) };
        let keep =
            if world.rng.chance(50) { 0 } else { world.rng.up_to(world.home.disk.unsynced()) };
        world.trace(format_args!("crash   keeps {keep} of {} bytes", world.home.disk.unsynced()));
        world.tally.count("crash");
        if daemon.crash(&world.home, keep)? {
            world.tally.count("restored state compared");
        }
        self.cut_links();
        Ok(())
    }

    fn start_daemon(&mut self) -> Verdict {
        let world = &mut self.world;
        if world.daemon.is_none() {
            let (now, seed) = (world.daemons_now(), world.rng.seed());
            world.daemon = Some(Daemon::start(&world.home, now, seed, world.plan.roll_bytes)?);
        }
        world.commit()
    }

    /// Ends every fault, and waits for all that must then come true.
    fn recover(&mut self) -> Verdict {
        self.world.broker.clear_faults(self.world.now, None, None).map_err(setup_error)?;
        self.world.poll_broker()?;
        self.set_disk(true);
        self.set_access(Access::Open)?;
        self.start_daemon()?;
        let world = &mut self.world;
        let mut verdict = Ok(());
        for _ in 0..RECOVERS_WITHIN_S {
            world.wait(SECOND)?;
            world.wait_for_quiet()?;
            let engine =
                world.daemon.as_ref().ok_or_else(|| setup_error("no daemon runs"))?.engine();
            let books = BrokerBooks { now: world.now.wall, broker: &world.broker };
            verdict = world.judge.check_recovered(books, &engine.overview(world.daemons_now()));
            if verdict.is_ok() {
                world.tally.count("ledger compared with the broker");
                break;
            }
        }
        verdict
    }

    fn end_flat(&mut self) -> Verdict {
        self.steps_until_crash = None;
        self.recover()?;
        for account in &self.world.plan.accounts {
            self.with_engine(|engine, now| engine.flatten(now, "operator", account.name));
        }
        self.world.commit()?;
        self.recover()?;
        self.world.plan.accounts.iter().try_for_each(|account| {
            let is_flat = BrokerBooks { now: self.world.now.wall, broker: &self.world.broker }
                .is_flat(account.name, None);
            Rule::FlattenEndsFlat
                .holds(is_flat, || format!("{} is not flat at the end", account.name))
        })
    }
}
