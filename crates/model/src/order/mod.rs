//! An order: as it is asked for, and what it is for.

use serde::{Deserialize, Serialize};

use crate::value::{Bracket, Spec, Terms, Tif};

/// An order that is well formed, and not yet judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    /// Its size and prices.
    #[serde(flatten)]
    pub terms: Terms,
    /// How long it stays.
    pub tif: Tif,
    /// Its exits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bracket: Option<Bracket>,
    /// Its instrument's tick size and point value.
    #[serde(flatten)]
    pub spec: Spec,
}

/// What an order is for. It is fixed at birth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A placed order that may add risk.
    Entry,
    /// A placed order that fits inside the position that it opposes.
    Exit,
    /// The market order of `reduce_position`, or of a batch's sell.
    Reduction,
    /// A stop or a target, from a bracket or from `set_exits`.
    Protective,
    /// A stop that the daemon placed because a promised one was missing.
    Replacement,
    /// The broker's market order for a close.
    Closing,
    /// An order that someone placed at the broker.
    Manual,
}

crate::display_as_serialized!(Role);

impl Role {
    /// Whether it came through `place_order`, and so counts toward rates and cooldowns.
    pub fn is_placed(self) -> bool {
        matches!(self, Self::Entry | Self::Exit)
    }

    /// Whether it guards a position, and so may not be cancelled by an agent.
    pub fn protects(self) -> bool {
        matches!(self, Self::Protective | Self::Replacement)
    }

    /// Whether it is one of our own exits, which the daemon keeps within the position.
    pub fn is_our_exit(self) -> bool {
        self.protects() || matches!(self, Self::Exit | Self::Reduction)
    }
}
