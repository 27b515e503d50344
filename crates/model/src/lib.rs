//! The words that every part of pitguard shares: exact numbers, instruments and their calendars,
//! orders, reason codes, and the frames of the link protocol. It knows no limit and no ledger.

pub mod calendar;
pub mod contracts;
pub mod link;
pub mod order;
pub mod refusal;
pub mod simulator;
pub mod suggest;
pub mod text;
pub mod value;

/// Makes enums print as they are spelled in JSON, so that each spelling is written once.
#[macro_export]
macro_rules! display_as_serialized {
    ($($name:ident),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}

/// Reads `null` as if the field were absent.
fn null_as_default<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    <Option<T> as serde::Deserialize>::deserialize(from).map(Option::unwrap_or_default)
}
