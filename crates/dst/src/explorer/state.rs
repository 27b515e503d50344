//! One point of the search: a world, and how many steps are left.

use pitguard_core::request::Operation;
use pitguard_model::value::Millis;

use super::Bound;
use super::bare_engine::BareEngine;
use super::faults::Mishap;
use super::moves::Move;
use crate::judge::{Verdict, catch_panic, setup_error};
use crate::plan::{Access, Listing, Plan, Timeouts, is_harmless};
use crate::rng::Rng;
use crate::world::{SECOND, World};

/// The name of the one account.
pub(super) const ACCOUNT: &str = "one";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Choice {
    /// The next frame arrives as it was sent.
    Proceed,
    Move(Move),
    Fault(Mishap),
    /// The faults stop, the daemon recovers, and the agent flattens.
    Finish,
}

impl Choice {
    /// Whether it counts toward the bound.
    pub(super) fn is_step(&self) -> bool {
        matches!(self, Self::Move(_) | Self::Fault(_))
    }
}

#[derive(Clone)]
pub(super) struct State<'a> {
    pub(super) world: World<'a, BareEngine>,
    /// The one contract.
    pub(super) listing: Listing,
    /// When the present move's wait is over.
    pub(super) waits_until: Millis,
    /// How many states have been judged on the way here.
    pub(super) judged: u64,
    left: Bound,
}

impl<'a> State<'a> {
    /// Connects, and plays the `opening` with no fault.
    pub(super) fn open(plan: &'a Plan, opening: &[Move], bound: Bound) -> Verdict<Self> {
        let listing = plan.accounts.iter().flat_map(|account| &account.listings).next();
        let listing = *listing.ok_or_else(|| setup_error("nothing is listed"))?;
        let daemon = BareEngine::start(plan.first_moment(), plan.daemons_config(Access::Open)?)?;
        let world = World::new(plan, daemon, Rng::new(0))?;
        let left = Bound { steps: 0, faults: 0 };
        let mut state = Self { world, listing, waits_until: Millis(0), judged: 0, left };
        state.world.move_price(listing, listing.opening, false)?;
        state.world.wait_until_recovered()?;
        state.call(Operation::GetQuote, &state.instrument_field())?;
        state.run_to_choice()?;
        for step in opening {
            if !state.make_move(step)? {
                return Err(setup_error(format!("the opening's {step:?} is refused")));
            }
            state.run_to_choice()?;
        }
        Ok(Self { left: bound, ..state })
    }

    /// Makes `choice`, goes on until there is another to make, and gives the alternatives.
    pub(super) fn take(&mut self, choice: &Choice) -> Verdict<Vec<Choice>> {
        self.judged += 1;
        self.left.steps -= u32::from(choice.is_step());
        match choice {
            Choice::Proceed => _ = self.proceed()?,
            Choice::Move(step) => {
                if !self.make_move(step)? {
                    return Ok(Vec::new());
                }
            }
            Choice::Fault(mishap) => {
                self.left.faults -= 1;
                self.strike(mishap)?;
            }
            Choice::Finish => return self.finish().map(|()| Vec::new()),
        }
        self.run_to_choice()
    }

    /// Makes the choices of `path` again, and puts its steps into words.
    pub(super) fn retell(mut self, path: &[Choice], trace: bool) -> Vec<String> {
        self.world.is_traced = trace;
        let mut steps = Vec::new();
        for choice in path {
            let words = match choice {
                Choice::Proceed => None,
                Choice::Move(step) => Some(self.describe_move(step)),
                Choice::Fault(mishap) => Some(self.describe_fault(mishap)),
                Choice::Finish => Some("the faults stop, and then the agent flattens".to_owned()),
            };
            if let Some(words) = words {
                self.world.trace(format_args!("step    {words}"));
                steps.push(words);
            }
            // The last choice fails, as it did in the search.
            _ = catch_panic(|| self.take(choice));
        }
        steps
    }

    fn run_to_choice(&mut self) -> Verdict<Vec<Choice>> {
        let may_fail = self.left.steps > 0 && self.left.faults > 0;
        loop {
            let faults = if may_fail { self.faults_at_next_frame() } else { Vec::new() };
            if !faults.is_empty() {
                return Ok(faults
                    .into_iter()
                    .map(Choice::Fault)
                    .chain([Choice::Proceed])
                    .collect());
            }
            if !self.proceed()? {
                break;
            }
            self.judged += 1;
        }
        // Whatever a fault excused is excused only until the daemon has caught up.
        if !self.world.judge.excuses_nothing() && self.is_undisturbed() {
            _ = self.world.check_recovered();
        }
        let mut choices = Vec::new();
        if self.left.steps > 0 {
            choices.extend(self.moves().into_iter().map(Choice::Move));
        }
        if may_fail {
            choices.extend(self.faults_between_moves().into_iter().map(Choice::Fault));
        }
        choices.push(Choice::Finish);
        Ok(choices)
    }

    /// Delivers one frame, or else runs the next timer of a wait. Says whether there was either.
    pub(super) fn proceed(&mut self) -> Verdict<bool> {
        let world = &mut self.world;
        let proceeds = world.deliver_report()
            || world.deliver_command()?
            || (world.now.mono < self.waits_until && world.advance(self.waits_until)?);
        world.commit().map(|()| proceeds)
    }

    /// Whether nothing is late, and the broker hides nothing.
    fn is_undisturbed(&self) -> bool {
        self.world.link_is_quiet() && self.world.broker.faults().iter().all(|on| is_harmless(on.1))
    }

    fn finish(&mut self) -> Verdict {
        if !self.world.broker.faults().is_empty() {
            // The broker's faults outlast every timeout first.
            let Timeouts { ack_s, protect_within_s } = self.world.plan.timeouts;
            self.wait_without_faults(Millis::seconds(protect_within_s + 3 * ack_s) + SECOND)?;
            self.world.clear_faults(None)?;
        }
        self.recover()?;
        self.call(Operation::FlattenAccount, r#""reason":"the end""#)?;
        self.recover()?;
        self.world.judge.check_flat(self.world.books())
    }

    fn recover(&mut self) -> Verdict {
        self.wait_without_faults(Millis(0))?;
        if self.is_undisturbed()
            && !self.world.daemon.has_parked_calls()
            && self.world.check_recovered().is_ok()
        {
            return Ok(());
        }
        self.world.wait_until_recovered()
    }

    fn wait_without_faults(&mut self, time: Millis) -> Verdict {
        self.waits_until = self.world.now.mono + time;
        while self.proceed()? {
            self.judged += 1;
        }
        Ok(())
    }
}
