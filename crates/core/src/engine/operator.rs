//! What only the operator may do, and the passphrase that proves who that is.

use pitguard_model::order::Proposal;
use pitguard_model::refusal::ReasonCode;
use pitguard_model::value::{Millis, Name, Now, OrderId};
use pitguard_risk::config::{Config, Mode};

use super::Engine;
use super::agent::unknown_account;
use super::live::Live;
use super::turn::{Standing, Turn};
use crate::access::{Agent, Attempt, PassphraseHash};
use crate::outcome::{Receipt, Status, Subject};
use crate::record::Record;

const OPERATOR: &str = "operator";

/// Something that no agent can ask for.
#[derive(Clone, Debug)]
pub enum OperatorRequest {
    /// Release the kill switch.
    Unkill,
    /// Judge a held order again, and send it if it still passes.
    Approve(OrderId),
    /// Refuse a held order.
    Deny(OrderId),
    /// Put a config in force.
    ApplyConfig(Box<Config>),
    /// Set or change the passphrase.
    SetPassphrase(PassphraseHash),
    /// Issue a token.
    AddAgent(Agent),
    /// Withdraw one.
    RevokeAgent(Name),
    /// Let an account in `live` mode place orders.
    ArmLive(Name),
    /// Stop that.
    Disarm(Name),
    /// Start a simulated account afresh.
    ResetAccount(Name),
    /// Consent to a new link token. The engine keeps none, so this only checks the passphrase.
    Pair,
    /// Record the result of a link test.
    LinkTested {
        /// The account that it ran on.
        account: Name,
        /// The step that failed, unless it passed.
        failed_step: Option<String>,
    },
}

/// What came of an operator's request.
#[derive(Debug)]
pub enum Operated {
    /// It is done.
    Done,
    /// A held order was answered.
    Order(Receipt),
}

/// Why an operator's request was not carried out.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum OperatorError {
    /// A passphrase is set, and none was given.
    #[error("this needs the passphrase")]
    PassphraseNeeded,
    /// The passphrase was wrong.
    #[error("the passphrase is wrong")]
    WrongPassphrase,
    /// The guess was not looked at. Offer it again after this long.
    #[error("a wrong passphrase was given a moment ago; try again in {0}")]
    TooSoon(Millis),
    /// Something else stands in the way.
    #[error("{0}")]
    Refused(String),
}

impl OperatorRequest {
    /// The command's name, if it can loosen anything and so needs the passphrase.
    fn guarded_as(&self) -> Option<&'static str> {
        match self {
            Self::Unkill => Some("unkill"),
            Self::Approve(_) => Some("approve"),
            Self::ApplyConfig(_) => Some("config apply"),
            Self::SetPassphrase(_) => Some("passphrase set"),
            Self::AddAgent(_) => Some("agent add"),
            Self::ArmLive(_) => Some("arm-live"),
            Self::Pair => Some("pair new"),
            Self::Deny(_)
            | Self::RevokeAgent(_)
            | Self::Disarm(_)
            | Self::ResetAccount(_)
            | Self::LinkTested { .. } => None,
        }
    }
}

/// How long no guess is heard after so many wrong ones: a second, doubling up to about a minute.
pub(super) fn pause_after(wrong_guesses: u32) -> Millis {
    wrong_guesses
        .checked_sub(1)
        .map_or(Millis(0), |doublings| Millis::seconds(1 << doublings.min(6)))
}

type Operating = Result<Operated, OperatorError>;

fn refused(why: impl ToString) -> OperatorError {
    OperatorError::Refused(why.to_string())
}

impl Engine {
    /// Carries out an operator's request. `attempt` is the checked passphrase, if one was given.
    pub fn operate(
        &mut self,
        now: Now,
        request: OperatorRequest,
        attempt: Option<Attempt>,
    ) -> Operating {
        self.tick(now);
        if let Some(command) = request.guarded_as() {
            self.check_passphrase(now, command, attempt)?;
        }
        match request {
            OperatorRequest::Approve(id) => {
                return self.answer_held(now, &id, |turn, id| turn.approve(id));
            }
            OperatorRequest::Deny(id) => {
                return self.answer_held(now, &id, |turn, id| turn.deny(id));
            }
            OperatorRequest::Unkill if self.state.control.config_unconfirmed => {
                return Err(refused(super::CONFIG_UNCONFIRMED));
            }
            OperatorRequest::Unkill => self.unkill(now),
            OperatorRequest::Pair => {}
            OperatorRequest::ApplyConfig(config) => self.apply_config(now, *config),
            OperatorRequest::SetPassphrase(argon2) => {
                self.record(now, Record::PassphraseSet { argon2 })
            }
            OperatorRequest::AddAgent(agent) => self.add_agent(now, agent)?,
            OperatorRequest::RevokeAgent(agent) => self.revoke_agent(now, agent)?,
            OperatorRequest::ArmLive(account) => {
                self.on_account(now, &account, |turn| turn.arm())??
            }
            OperatorRequest::Disarm(account) => {
                self.on_account(now, &account, |turn| turn.disarm("the operator asked"))?
            }
            OperatorRequest::ResetAccount(account) => {
                self.on_account(now, &account, |turn| turn.reset())??
            }
            OperatorRequest::LinkTested { account, failed_step } => {
                self.link_tested(now, &account, failed_step)?
            }
        }
        self.wake_all();
        self.tick(now);
        Ok(Operated::Done)
    }

    fn check_passphrase(
        &mut self,
        now: Now,
        command: &'static str,
        attempt: Option<Attempt>,
    ) -> Result<(), OperatorError> {
        let Some(hash) = self.state.passphrase() else { return Ok(()) };
        let is_right = attempt.ok_or(OperatorError::PassphraseNeeded)?.opens(hash);
        if now.mono < self.next_guess {
            return Err(OperatorError::TooSoon(self.next_guess - now.mono));
        }
        let command = Name::new_static(command);
        if is_right {
            self.record(now, Record::PassphraseAccepted { command });
            return Ok(());
        }
        self.record(now, Record::PassphraseRefused { command });
        self.next_guess = now.mono + pause_after(self.state.control.wrong_guesses);
        Err(OperatorError::WrongPassphrase)
    }

    fn unkill(&mut self, now: Now) {
        for account in self.account_names() {
            self.turn_alone(now, &account, |turn| turn.accept_clock());
        }
        if let Some(kill) = self.state.kill() {
            let reason = format!("unkill; it was engaged by {}: {}", kill.by, kill.reason);
            self.record(now, Record::KillReleased { by: OPERATOR.into(), reason });
        }
    }

    fn apply_config(&mut self, now: Now, config: Config) {
        (self.config, self.config_ignored) = (config, false);
        self.put_config_in_force(now, false);
    }

    fn add_agent(&mut self, now: Now, mut agent: Agent) -> Result<(), OperatorError> {
        let name = &agent.name;
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if !is_plain
            || !(1..=128).contains(&name.len())
            || [OPERATOR, crate::record::DAEMON, "console"].contains(&name.as_str())
        {
            return Err(refused(
                "an agent's name has 1 to 128 letters, digits, dots, hyphens and underscores, and is not operator, console or pitguard",
            ));
        }
        if self.state.control.agents.contains_key(name) {
            return Err(refused(format!(
                "there is already an agent {name}; revoke it first, or choose another name"
            )));
        }
        for account in &mut agent.accounts {
            *account = self.account_named(account)?;
        }
        self.record(now, Record::AgentAdded { agent });
        Ok(())
    }

    fn revoke_agent(&mut self, now: Now, agent: Name) -> Result<(), OperatorError> {
        if !self.state.control.agents.contains_key(&agent) {
            return Err(refused(format!("there is no agent {agent}; see `pitguard agent list`")));
        }
        self.record(now, Record::AgentRevoked { agent });
        Ok(())
    }

    fn link_tested(
        &mut self,
        now: Now,
        account: &str,
        failed_step: Option<String>,
    ) -> Result<(), OperatorError> {
        let account = self.account_named(account)?;
        let link = self
            .standing(now, &account)
            .and_then(|it| it.link)
            .filter(|_| self.may_be_probed(now, &account));
        let bridge = link
            .ok_or(refused("no outside bridge reports this account as simulated"))?
            .bridge
            .clone();
        self.record(now, Record::LinkTested { account, bridge, failed_step });
        Ok(())
    }

    fn account_named(&self, name: &str) -> Result<Name, OperatorError> {
        self.config
            .account(name)
            .map(|account| account.name.clone())
            .ok_or_else(|| refused(unknown_account(name).detail))
    }

    fn on_account<T>(
        &mut self,
        now: Now,
        name: &str,
        work: impl FnOnce(&mut Turn) -> T,
    ) -> Result<T, OperatorError> {
        self.turn(now, &self.account_named(name)?, work)
            .ok_or_else(|| refused(unknown_account(name).detail))
    }

    fn answer_held(
        &mut self,
        now: Now,
        id: &OrderId,
        answer: fn(&mut Turn, &OrderId) -> Option<Receipt>,
    ) -> Operating {
        let holds_it = |account: &&Name| {
            self.state
                .book(account)
                .and_then(|book| book.orders.get(id))
                .is_some_and(|order| order.status == Status::Held)
        };
        let account = self.lives.keys().find(holds_it).cloned();
        let receipt =
            account.and_then(|account| self.turn(now, &account, |turn| answer(turn, id))?);
        receipt
            .map(Operated::Order)
            .ok_or_else(|| refused(format!("no order {id} is held; see `pitguard pending`")))
    }
}

impl Standing<'_> {
    /// What stands in the way of live trading. A bridge that is away is no obstacle by itself.
    pub(super) fn obstacles_to_live(&self) -> Vec<&'static str> {
        let limits = &self.account.guardrails;
        let is_tested =
            self.link.is_none_or(|link| self.control.tested_bridges.contains(&link.bridge));
        let conditions = [
            (self.account.mode == Mode::Live, "its mode is not \"live\""),
            (self.control.passphrase.is_some(), "no passphrase is set (`pitguard passphrase set`)"),
            (limits.instrument_allowlist.is_some(), "instrument_allowlist is not set"),
            (limits.max_contracts_per_order.is_some(), "max_contracts_per_order is not set"),
            (limits.max_position.is_some(), "max_position is not set"),
            (limits.daily_loss_halt.is_some(), "daily_loss_halt is not set"),
            (is_tested, "this version of the bridge has not passed `pitguard link test`"),
        ];
        conditions.into_iter().filter(|(holds, _)| !holds).map(|(_, obstacle)| obstacle).collect()
    }
}

impl Turn<'_> {
    fn approve(&mut self, id: &OrderId) -> Option<Receipt> {
        let held = self.book.orders.get(id)?.clone();
        let spec = self.standing().spec(held.terms.instrument)?;
        let order = Proposal { terms: held.terms, tif: held.tif?, bracket: held.bracket, spec };
        let mut decision = self.draft(OPERATOR, "approve");
        decision.order_id = id.clone();
        Some(self.place(decision, (order, held.asked?), Some(&held)))
    }

    fn deny(&mut self, id: &OrderId) -> Option<Receipt> {
        let refusal =
            ReasonCode::ConfirmDenied.because("the operator denied it; do not send it again");
        self.set_status(id.clone(), Status::Blocked, Some(refusal));
        Some(Receipt::Open {
            id: id.clone(),
            account: self.name(),
            subject: Subject::Order,
            replayed: false,
        })
    }

    fn arm(&mut self) -> Result<(), OperatorError> {
        let mut obstacles = self.standing().obstacles_to_live();
        let bridge = self.link.as_ref().map(|link| link.bridge.clone());
        obstacles.extend(
            bridge.is_none().then_some(
                "no bridge serves it, so no passed `pitguard link test` can be confirmed",
            ),
        );
        let Some(bridge) = bridge.filter(|_| obstacles.is_empty()) else {
            return Err(refused(format!(
                "{} cannot be armed: {}",
                self.account.name,
                obstacles.join("; ")
            )));
        };
        self.record(Record::Armed { account: self.name(), bridge });
        Ok(())
    }

    fn disarm(&mut self, why: &str) {
        if self.book.armed {
            self.record(Record::Disarmed { account: self.name(), why: why.to_owned() });
        }
    }

    /// Disarms as soon as a condition of arming stops holding.
    pub(super) fn keep_arming_honest(&mut self) {
        if self.book.armed
            && let Some(obstacle) = self.standing().obstacles_to_live().first()
        {
            self.disarm(obstacle);
        }
    }

    fn reset(&mut self) -> Result<(), OperatorError> {
        if self.account.simulator.is_none() {
            return Err(refused(format!(
                "{} is not served by the simulator, so it cannot be reset",
                self.account.name
            )));
        }
        let day = self.account.calendar.day(self.now.wall);
        self.record(Record::AccountReset { account: self.name(), day });
        let link = std::mem::replace(self.live, Live::at(self.live.place)).link;
        self.live.link = link;
        self.doubt("the account was reset");
        Ok(())
    }
}
