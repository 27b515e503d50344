//! What only the operator controls: the kill switch, agents, arming and the config.

pub(crate) mod kill;
pub(crate) mod operator;
pub(crate) mod startup;
pub(crate) mod unwritten;
