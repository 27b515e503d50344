//! How a table of the config declares its keys.

/// One table's keys.
#[derive(Clone, Copy, Debug)]
pub struct Keys {
    /// How a message names the table.
    pub place: &'static str,
    /// The keys that it may have. Any other is an error.
    pub names: &'static [&'static str],
}

/// Declares a table in which each key is one field, and makes its struct, its `Default`, its `KEYS`
/// and its `read`. A row is `"key" => field: Type = default, reader;`. The default of a row that
/// gives none is its type's. Readers can use the context that `given` names.
macro_rules! settings {
    (
        $(#[$meta:meta])*
        pub struct $name:ident in $place:literal $(given $context:ident: $context_type:ty)? {
            $($(#[$doc:meta])* $key:literal => $field:ident: $type:ty $(= $default:expr)?, $read:expr;)*
        }
    ) => {
        $(#[$meta])*
        pub struct $name {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: settings!(@default $($default)?),)* }
            }
        }

        impl $name {
            pub(super) const KEYS: Keys = Keys { place: $place, names: &[$($key),*] };

            fn read(table: &Table $(, $context: $context_type)?) -> Checked<Self> {
                let default = Self::default();
                Ok(Self { $($field: table.or($key, default.$field, $read)?,)* })
            }
        }
    };
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}
pub(super) use settings;
