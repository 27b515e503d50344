//! The one way to change an account's ledger: by a record, which is also queued for the journal.

use pitguard_model::link::{Capabilities, DaemonFrame};
use pitguard_model::value::{IdSource, Name, Now, OrderId};
use pitguard_risk::config::{AccountConfig, Config};

use crate::account::{self, AccountLedger};
use crate::outbox::{LinkId, Outbox};
use crate::record::{JournalEntry, Record};
use crate::state::Control;
use crate::timers::Timers;

/// One account's ledger at one moment, which can be read freely and changed only by records.
pub(crate) struct Writer<'a> {
    pub(crate) now: Now,
    pub(crate) config: &'a Config,
    /// The account's own part of the config.
    pub(crate) settings: &'a AccountConfig,
    /// What the account's link does itself.
    pub(crate) capabilities: Capabilities,
    pub(crate) timers: &'a mut Timers,
    targets: Targets<'a>,
}

/// All that a [`Writer`] changes.
pub(crate) struct Targets<'a> {
    pub(crate) control: &'a mut Control,
    pub(crate) ledger: &'a mut AccountLedger,
    pub(crate) ids: &'a mut IdSource,
    pub(crate) outbox: &'a mut Outbox,
    /// Where the account's frames go, and what that link does itself.
    pub(crate) link: Option<(LinkId, Capabilities)>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(
        now: Now,
        config: &'a Config,
        settings: &'a AccountConfig,
        timers: &'a mut Timers,
        targets: Targets<'a>,
    ) -> Self {
        let capabilities = targets.link.map(|(_, it)| it).unwrap_or_default();
        Self { now, config, settings, capabilities, timers, targets }
    }

    pub(crate) fn ledger(&self) -> &AccountLedger {
        self.targets.ledger
    }

    /// The ledger to read and the timers to change, at once.
    pub(crate) fn ledger_and_timers(&mut self) -> (&AccountLedger, &mut Timers) {
        (self.targets.ledger, self.timers)
    }

    pub(crate) fn control(&self) -> &Control {
        self.targets.control
    }

    /// The agents' name for the account.
    pub(crate) fn name(&self) -> Name {
        self.settings.name.clone()
    }

    pub(crate) fn next_id(&mut self) -> OrderId {
        self.targets.ids.next(self.now.wall)
    }

    /// Applies a record about this account and queues it for the journal.
    pub(crate) fn record(&mut self, record: Record) {
        self.targets.control.apply(self.now.wall, &record);
        account::apply(self.targets.ledger, self.now.wall, &record);
        self.targets.outbox.push(JournalEntry { ts: self.now.wall, record });
    }

    /// Queues a frame for the account's bridge, to leave once the records before it are written.
    pub(crate) fn send(&mut self, frame: DaemonFrame) {
        if let Some((link, _)) = self.targets.link {
            self.targets.outbox.send(link, frame);
        }
    }

    /// The same writer for a shorter time, under other `settings`.
    pub(crate) fn under<'b>(&'b mut self, settings: &'b AccountConfig) -> Writer<'b> {
        let Targets { control, ledger, ids, outbox, link } = &mut self.targets;
        let targets = Targets { control, ledger, ids, outbox, link: *link };
        Writer::new(self.now, self.config, settings, self.timers, targets)
    }

    /// Does `work` on a copy of the account, and throws away all that it records and sends.
    pub(crate) fn dry_run<T>(&mut self, work: impl FnOnce(Writer) -> T) -> T {
        let targets = Targets {
            control: &mut self.targets.control.clone(),
            ledger: &mut self.targets.ledger.clone(),
            ids: self.targets.ids,
            outbox: &mut Outbox::default(),
            link: self.targets.link,
        };
        work(Writer::new(self.now, self.config, self.settings, &mut self.timers.clone(), targets))
    }
}
