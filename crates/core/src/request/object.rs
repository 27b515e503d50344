//! One JSON object's members, and the generous reading of their values.
//!
//! Values stay raw text until they are asked for, so a number keeps every digit and a repeated key
//! can be seen.

use std::borrow::Cow;
use std::fmt;

use pitguard_model::refusal::ReasonCode::{InvalidRequest, MissingField, UnknownField};
use pitguard_model::refusal::Refusal;
use pitguard_model::suggest::{nearest, quoted};
use pitguard_model::value::{Figure, NAME_BYTES_MAX, Name};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::field::Field;

/// An object's members in the order written.
#[derive(Default)]
pub(super) struct Object<'a>(Vec<(Name, &'a RawValue)>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

impl<'a> Object<'a> {
    /// Reads `json`, which a refusal calls `what`.
    pub(super) fn parse(json: &'a str, what: &str) -> Result<Self, Refusal> {
        serde_json::from_str(json).map_err(|error| {
            // The message of a type error quotes the whole value.
            let why = if error.is_data() { String::new() } else { format!(": {error}") };
            InvalidRequest.because(format!("{what} must be one JSON object{why}"))
        })
    }

    /// Every value under `field`'s key.
    pub(super) fn all(&self, field: &Field) -> impl Iterator<Item = &'a RawValue> {
        self.0.iter().filter(|(key, _)| field.is_called(key)).map(|(_, value)| *value)
    }

    /// `field`'s value, unless it is absent or is one of the spellings of nothing.
    pub(super) fn get(&self, field: &'static Field) -> Option<Arg<'a>> {
        self.all(field).find_map(|raw| Arg::new(field, raw))
    }

    /// The items of `field`: a JSON list, or text with commas, as often as its key comes.
    pub(super) fn list(&self, field: &'static Field) -> Result<Vec<Arg<'a>>, Refusal> {
        let mut items = Vec::new();
        for raw in self.all(field) {
            match Arg::new(field, raw) {
                Some(arg) if arg.is_text && !arg.text.starts_with('[') => {
                    let names = arg.text.split(',').map(str::trim).filter(|name| !name.is_empty());
                    items.extend(names.map(|name| Arg { text: name.to_owned().into(), ..arg }));
                }
                Some(arg) if arg.text.starts_with('[') => {
                    let names: Vec<String> = serde_json::from_str(&arg.text)
                        .map_err(|_| arg.invalid("must be a list of names"))?;
                    items.extend(names.iter().map(|name| Arg {
                        field,
                        text: name.trim().to_owned().into(),
                        is_text: true,
                    }));
                }
                other => items.extend(other),
            }
        }
        Ok(items)
    }

    pub(super) fn require(&self, field: &'static Field) -> Result<Arg<'a>, Refusal> {
        self.get(field).ok_or_else(|| {
            MissingField.because(format!("`{}` is required. {}", field.name, field.description))
        })
    }

    /// Refuses a key that comes twice, unless it is a list's, and a field and its alias that disagree.
    pub(super) fn refuse_repeats(&self, fields: &'static [Field]) -> Result<(), Refusal> {
        let twice = |name| self.0.iter().filter(|(key, _)| key == name).nth(1).is_some();
        let disagree = |field: &'static Field| {
            let mut values = self.all(field).filter_map(|raw| Arg::new(field, raw));
            values.next().is_some_and(|first| values.any(|other| other.text != first.text))
        };
        let repeated = fields.iter().filter(|field| !field.is_list()).find(|field| {
            twice(field.name) || field.alias.is_some_and(|alias| twice(alias) || disagree(field))
        });
        repeated.map_or(Ok(()), |field| {
            Err(InvalidRequest.because(format!("`{}` is given twice; give it once", field.name)))
        })
    }

    /// Refuses a key that is neither one of `fields` nor `ignored`, whatever its value.
    pub(super) fn refuse_unknown(&self, fields: &[Field], ignored: &[&str]) -> Result<(), Refusal> {
        let known = |key: &str| fields.iter().any(|f| f.is_called(key)) || ignored.contains(&key);
        let Some((key, _)) = self.0.iter().find(|(key, _)| !known(key)) else { return Ok(()) };
        let names: Vec<_> = fields.iter().map(|field| field.name).collect();
        let remedy = match nearest(key, &names) {
            Some(meant) => format!("the nearest is `{meant}`, of {}", names.join(", ")),
            None if names.is_empty() => "there are no fields".into(),
            None => format!("the fields are {}", names.join(", ")),
        };
        Err(UnknownField.because(format!("unknown field {}; {remedy}", quoted(key))))
    }
}

/// A value that is set.
pub(super) struct Arg<'a> {
    pub(super) field: &'static Field,
    /// A string's contents without the spaces around them, or any other value's JSON.
    pub(super) text: Cow<'a, str>,
    pub(super) is_text: bool,
}

impl<'a> Arg<'a> {
    fn new(field: &'static Field, raw: &'a RawValue) -> Option<Self> {
        let json = raw.get();
        let string = match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(plain) if !plain.contains('\\') => Some(plain.trim().into()),
            Some(_) => {
                serde_json::from_str::<String>(json).ok().map(|s| s.trim().to_owned().into())
            }
            None => None,
        };
        let is_text = string.is_some();
        let text: Cow<str> = string.unwrap_or(json.into());
        let unset = text.is_empty() || text.eq_ignore_ascii_case("null");
        (!unset).then_some(Self { field, text, is_text })
    }

    /// Says what the value is, and then `predicate`.
    pub(super) fn is(&self, predicate: impl fmt::Display) -> String {
        format!("{} {} {predicate}", self.field.name, quoted(&self.text))
    }

    fn invalid(&self, predicate: impl fmt::Display) -> Refusal {
        InvalidRequest.because(self.is(predicate))
    }

    /// A string, or a number's digits.
    pub(super) fn string(&self) -> Result<&str, Refusal> {
        let is_number = self.text.starts_with(|first: char| first.is_ascii_digit());
        if self.is_text || is_number { Ok(&self.text) } else { Err(self.invalid("must be text")) }
    }

    pub(super) fn name(&self) -> Result<&str, Refusal> {
        let name = self.string()?;
        if name.len() > NAME_BYTES_MAX {
            return Err(self.invalid(format_args!("is longer than {NAME_BYTES_MAX} bytes")));
        }
        Ok(name)
    }

    /// The one of `choices` that stands where the value stands among the field's words.
    pub(super) fn word<T, const N: usize>(&self, choices: [T; N]) -> Result<T, Refusal> {
        let words = self.field.words();
        let chosen =
            words.iter().zip(choices).find(|(word, _)| word.eq_ignore_ascii_case(&self.text));
        let otherwise = || self.invalid(format_args!("must be one of {}", words.join(", ")));
        chosen.map(|(_, choice)| choice).ok_or_else(otherwise)
    }

    pub(super) fn flag(&self) -> Result<bool, Refusal> {
        self.text.to_ascii_lowercase().parse().map_err(|_| self.invalid("must be true or false"))
    }

    pub(super) fn whole(&self, most: u32) -> Result<u32, Refusal> {
        let number = self.text.parse::<Figure>().ok().filter(|n| n.is_multiple_of(Figure::ONE));
        let whole = number.and_then(|number| number.steps(Figure::ONE).try_into().ok());
        let otherwise = || self.invalid(format_args!("must be a whole number from 0 to {most}"));
        whole.filter(|whole| *whole <= most).ok_or_else(otherwise)
    }
}
