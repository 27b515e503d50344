//! An agent's call, from its token to the operation that it names.

use std::sync::Arc;

use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Digest, Millis, Name, Now};
use pitguard_risk::config::{AccountConfig, Guardrails, Mode};

use super::turn::Turn;
use super::{Engine, Origin};
use crate::access::{Agent, Caller};
use crate::outcome::{Outcome, Receipt, Status};
use crate::record::{Decision, Record};
use crate::replay::PROBE_AGENT;
use crate::request::{self, Call, Invalid, Options, Read, Request, Write};
use crate::view::View;

/// How long a call waits for a quote, or for a report that is known to be on its way.
const PATIENCE: Millis = Millis::seconds(1);

/// What comes of a call.
#[derive(Debug)]
pub enum Reply {
    /// The answer to a question.
    View(View),
    /// The claim on an outcome, and how long the caller wants to wait for it to settle.
    Receipt(Receipt, Millis),
    /// Nothing yet: [`Engine::resume`] it after later inputs, and at its deadline.
    Wait(Parked),
}

/// A call that waits, undecided, for something from the bridge.
#[derive(Clone, Debug)]
pub struct Parked(Box<Asking>);

impl Parked {
    /// The monotonic time at which it stops waiting.
    pub fn deadline(&self) -> Millis {
        self.0.deadline
    }
}

#[derive(Clone, Debug)]
struct Asking {
    caller: Caller,
    call: Call,
    request: Request,
    /// The config that it was read under.
    config: Digest,
    deadline: Millis,
}

impl Engine {
    /// The agent that holds `token`.
    pub fn authenticate(&self, token: &str) -> Option<Caller> {
        self.state.keyring().authenticate(token)
    }

    /// Takes one call through the schema stage, the allowance, permission and its operation.
    pub fn call(&mut self, now: Now, caller: &Caller, call: Call) -> Reply {
        self.tick(now);
        let request = self.read_call(now, caller, &call);
        let getting_out =
            call.operation().is_getting_out() || request.as_ref().is_ok_and(Request::only_sells);
        match self.admit(now, &caller.name, getting_out) {
            Ok(()) => self.take_up(now, caller.clone(), call, request, now.mono + PATIENCE),
            Err(refusal) => answer(
                Outcome::new(self.ids.next(now.wall), None, Status::Blocked).because(refusal),
            ),
        }
    }

    /// Makes a call for `link test`. Its orders skip the config's limits, so it sees only the
    /// accounts that an outside bridge reports as simulated.
    pub fn probe(&mut self, now: Now, call: Call) -> Reply {
        self.tick(now);
        let agent = Agent {
            name: PROBE_AGENT.into(),
            token_hash: Digest::of(""),
            accounts: Vec::new(),
            read_only: false,
        };
        self.hear(now, Caller(Arc::new(agent)), call, now.mono + PATIENCE)
    }

    /// Doubts the book of `account` until its bridge has sent a new snapshot.
    pub fn request_snapshot(&mut self, now: Now, account: &Name, why: &str) {
        self.turn(now, account, |turn| turn.doubt(why));
    }

    /// Goes on with a call that was waiting.
    pub fn resume(&mut self, now: Now, Parked(asking): Parked) -> Reply {
        self.tick(now);
        if asking.config == self.config.source.hash && !is_probe(&asking.caller) {
            self.attend(now, *asking)
        } else {
            self.hear(now, asking.caller, asking.call, asking.deadline)
        }
    }

    /// Whether an outside bridge serves `account`, and says that it is simulated.
    pub(super) fn may_be_probed(&self, now: Now, account: &str) -> bool {
        self.standing(now, account).is_some_and(|it| {
            it.link.is_some_and(|link| link.origin == Origin::Outside)
                && it.live.link.as_ref().is_some_and(|link| link.simulated)
        })
    }

    fn hear(&mut self, now: Now, caller: Caller, call: Call, deadline: Millis) -> Reply {
        let request = self.read_call(now, &caller, &call);
        self.take_up(now, caller, call, request, deadline)
    }

    fn read_call(&self, now: Now, caller: &Caller, call: &Call) -> Result<Request, Invalid> {
        let today = jiff::tz::Offset::UTC.to_datetime(now.wall).date();
        let may_see = |account: &str| {
            if is_probe(caller) {
                self.may_be_probed(now, account)
            } else {
                caller.may_see(account)
            }
        };
        request::read(call, &self.config, &may_see, today)
    }

    fn take_up(
        &mut self,
        now: Now,
        caller: Caller,
        call: Call,
        request: Result<Request, Invalid>,
        deadline: Millis,
    ) -> Reply {
        match request {
            Ok(request) => self.attend(
                now,
                Asking { caller, call, request, config: self.config.source.hash, deadline },
            ),
            Err(invalid) => self.refuse_call(now, &caller, &call, invalid),
        }
    }

    fn refuse_call(&mut self, now: Now, caller: &Caller, call: &Call, invalid: Invalid) -> Reply {
        let (id, operation) = (self.ids.next(now.wall), call.operation().name());
        let mut decision =
            Decision::draft(id, &self.config, &caller.name, operation, invalid.account);
        decision.request = Some(call.received().to_owned());
        let outcome = decision.refuse(Status::Blocked, invalid.refusal);
        self.record(now, Record::Decision(decision));
        answer(outcome)
    }

    fn attend(&mut self, now: Now, asking: Asking) -> Reply {
        let Asking { caller, call, request, .. } = &asking;
        let waits = |turn: &mut Turn| now.mono < asking.deadline && turn.must_wait(request);
        let (account, served) = match request {
            Request::Accounts => return Reply::View(self.accounts(now, caller)),
            Request::Read(account, read) => (
                account,
                self.turn(now, account, |turn| {
                    (!waits(turn)).then(|| turn.serve_read(caller, call, read))
                }),
            ),
            Request::Write(account, write, options) => (
                account,
                self.turn(now, account, |turn| {
                    (!waits(turn)).then(|| turn.serve_write(caller, call, write, options))
                }),
            ),
        };
        match served {
            Some(Some(reply)) => reply,
            Some(None) => Reply::Wait(Parked(Box::new(asking))),
            None => self.refuse_call(
                now,
                caller,
                call,
                Invalid { account: None, refusal: unknown_account(account) },
            ),
        }
    }

    /// Flattens an account for the operator. Like an agent's flatten, it is never queued.
    pub fn flatten(&mut self, now: Now, by: &str, account: &str) -> Receipt {
        let name =
            self.config.account(account).map_or(account.into(), |account| account.name.clone());
        let receipt = self.turn(now, &name, |turn| {
            let decision = turn.draft(by, "flatten_account");
            turn.write(decision, false, &Write::Flatten, &Options::default())
        });
        receipt.unwrap_or_else(|| {
            Outcome::new(self.ids.next(now.wall), None, Status::Blocked)
                .because(unknown_account(account))
                .into()
        })
    }
}

fn answer(outcome: Outcome) -> Reply {
    Reply::Receipt(outcome.into(), Millis(0))
}

/// No agent can take this name: theirs have no spaces.
fn is_probe(caller: &Caller) -> bool {
    caller.name == PROBE_AGENT
}

pub(super) fn unknown_account(account: &str) -> Refusal {
    ReasonCode::UnknownAccount
        .because(format!("there is no account {account:.128}; check the name"))
}

impl Turn<'_> {
    fn draft_for(&mut self, caller: &Caller, call: &Call) -> Box<Decision> {
        let mut decision = self.draft(&caller.name, call.operation().name());
        decision.request = Some(call.received().to_owned());
        decision
    }

    fn serve_read(&mut self, caller: &Caller, call: &Call, read: &Read) -> Reply {
        self.read(caller, read).map(Reply::View).unwrap_or_else(|refusal| {
            let decision = self.draft_for(caller, call);
            Reply::Receipt(self.refuse(decision, Status::Blocked, refusal), Millis(0))
        })
    }

    fn serve_write(
        &mut self,
        caller: &Caller,
        call: &Call,
        write: &Write,
        options: &Options,
    ) -> Reply {
        let decision = self.draft_for(caller, call);
        if !is_probe(caller) {
            return Reply::Receipt(
                self.write(decision, caller.read_only, write, options),
                options.wait,
            );
        }
        // As a paper account, so that a probe's commands are refused on any real one.
        let mode = if self.account.mode == Mode::ReadOnly { Mode::ReadOnly } else { Mode::Paper };
        let account = &AccountConfig {
            guardrails: Guardrails::default(),
            rules: Vec::new(),
            mode,
            ..self.account.clone()
        };
        Reply::Receipt(
            Turn { account, ..self.reborrow() }.write(decision, false, write, options),
            options.wait,
        )
    }
}
