//! Checks parameters and property strings against tables of rules.

mod formats;
pub(crate) mod vm;

pub(crate) use formats::*;

use crate::error::{ApiError, Outcome};
use crate::locks::hold;
use crate::model::{Config, family, split_list};
use regex_lite::Regex;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, Mutex};

pub(crate) const MISSING: &str = "property is missing and it is not optional";
pub(crate) const UNKNOWN: &str =
    "property is not defined in schema and the schema does not allow additional properties";

#[derive(Clone, Copy)]
pub(crate) enum Rule {
    Any,
    /// At most this many characters.
    Text(usize),
    Flag,
    Int(i64, i64),
    Number(f64, f64),
    /// Words that `|` separates.
    OneOf(&'static str),
    Pattern(&'static str),
    /// What it should look like, and a test of that.
    Format(&'static str, fn(&str) -> bool),
    /// As `Format`, where Proxmox has a complaint of its own. `{}` in it stands for the value.
    Worded(&'static str, fn(&str) -> bool),
    /// An integer that must also pass the rule.
    Integer(&'static Rule),
    /// The value must pass each rule.
    All(&'static [Rule]),
    List(&'static Rule),
    Properties(&'static [Table]),
}

/// Names that spaces separate, and their rule. A name may carry marks:
/// `net#32` is `net0` to `net31`; `a!` is required; `a*` needs no key in a property string; `a@9` is only on 9.
pub(crate) type Table = &'static [(&'static str, Rule)];

struct Field {
    name: &'static str,
    marks: &'static str,
    rule: &'static Rule,
}

fn fields(tables: &[Table]) -> impl Iterator<Item = Field> {
    tables.iter().copied().flatten().flat_map(|(names, rule)| {
        names.split(' ').map(move |text| {
            let (name, marks) = text.split_at(text.find(['#', '!', '*', '@']).unwrap_or(text.len()));
            Field { name, marks, rule }
        })
    })
}

fn rule_of(tables: &[Table], name: &str, v9: bool) -> Option<&'static Rule> {
    let (stem, other_version) = (family(name), if v9 { "@8" } else { "@9" });
    let index = name[stem.len()..].parse::<u32>().ok().filter(|index| name == format!("{stem}{index}"));
    let rows = tables.iter().copied().flatten().filter(|(names, _)| names.contains(stem));
    let found = rows.flat_map(|row| fields(&[std::slice::from_ref(row)]).collect::<Vec<_>>()).find(|field| match field
        .marks
        .strip_prefix('#')
    {
        Some(count) => {
            field.name == stem && index.is_some_and(|index| count.parse().is_ok_and(|count: u32| index < count))
        }
        None => field.name == name && !field.marks.contains(other_version),
    });
    found.map(|field| field.rule)
}

/// Whether the pattern matches all of the text.
pub(crate) fn matches(pattern: &'static str, text: &str) -> bool {
    static COMPILED: LazyLock<Mutex<HashMap<&str, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    let compile = || Arc::new(Regex::new(&format!("^(?:{pattern})$")).expect("a valid pattern"));
    let regex = hold(&COMPILED).entry(pattern).or_insert_with(compile).clone();
    regex.is_match(text)
}

/// A boolean as a property string may spell it.
pub(crate) fn flag(text: &str) -> Option<&'static str> {
    match text.to_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Some("1"),
        "0" | "off" | "no" | "false" => Some("0"),
        _ => None,
    }
}

fn check_range(value: f64, least: f64, most: f64) -> Result<(), String> {
    match value {
        _ if value < least => Err(format!("value must have a minimum value of {least}")),
        _ if value > most => Err(format!("value must have a maximum value of {most}")),
        _ => Ok(()),
    }
}

impl Rule {
    fn check(&self, name: &str, value: &str, v9: bool) -> Result<(), String> {
        let wrong_type = |kind| format!("type check ('{kind}') failed - got '{value}'");
        let require = |holds: bool, why: &dyn Fn() -> String| if holds { Ok(()) } else { Err(why()) };
        match *self {
            Self::List(item) => split_list(value).try_for_each(|value| item.check(name, value, v9)),
            _ if value.contains('\0') => Err("type check ('string') failed - got ARRAY".into()),
            Self::Any => Ok(()),
            Self::All(rules) => rules.iter().try_for_each(|rule| rule.check(name, value, v9)),
            Self::Text(most) => {
                require(value.chars().count() <= most, &|| format!("value may only be {most} characters long"))
            }
            Self::Flag => require(matches!(value, "0" | "1"), &|| wrong_type("boolean")),
            Self::Int(least, most) => {
                check_range(value.parse::<i64>().map_err(|_| wrong_type("integer"))? as f64, least as f64, most as f64)
            }
            Self::Number(least, most) => check_range(
                value.parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(|| wrong_type("number"))?,
                least,
                most,
            ),
            Self::OneOf(words) => require(words.split('|').any(|word| word == value), &|| {
                format!("value '{value}' does not have a value in the enumeration '{}'", words.replace('|', ", "))
            }),
            Self::Pattern(pattern) => {
                require(matches(pattern, value), &|| "value does not match the regex pattern".into())
            }
            Self::Format(kind, test) => {
                require(test(value), &|| format!("invalid format - value does not look like a valid {kind}\n"))
            }
            Self::Worded(complaint, test) => {
                require(test(value), &|| format!("invalid format - {}\n", complaint.replace("{}", value)))
            }
            Self::Integer(rule) => {
                value.parse::<i64>().map_err(|_| wrong_type("integer"))?;
                rule.check(name, value, v9)
            }
            Self::Properties(tables) => {
                let properties = parse_properties(tables, value).map_err(|why| format!("invalid format - {why}\n"))?;
                let errors = problems(tables, &properties, v9);
                require(errors.is_empty(), &|| {
                    errors.iter().fold("invalid format - format error\n".into(), |text, (key, why)| {
                        format!("{text}{name}.{key}: {why}\n")
                    })
                })
            }
        }
    }
}

fn parse_properties(tables: &[Table], line: &str) -> Result<Config, String> {
    let mut properties = Config::new();
    let default_key = fields(tables).find(|field| field.marks.contains('*')).map(|field| field.name);
    for part in line.split(',').filter(|part| !part.trim().is_empty()) {
        let pairs = match part.split_once('=') {
            Some(("", _) | (_, "")) => return Err("missing key in comma-separated list property".into()),
            Some(("volume", file)) if default_key == Some("file") => vec![("file", file)],
            Some((model, mac))
                if default_key == Some("model") && vm::NIC_MODELS.split('|').any(|known| known == model) =>
            {
                vec![("model", model), ("macaddr", mac)]
            }
            Some(pair) => vec![pair],
            None => vec![(default_key.ok_or("value without key, but schema does not define a default key")?, part)],
        };
        for (key, value) in pairs {
            let is_flag = matches!(rule_of(tables, key, true), Some(Rule::Flag));
            if properties.insert(key.into(), flag(value).filter(|_| is_flag).unwrap_or(value).into()).is_some() {
                return Err(format!("duplicate key in comma-separated list property: {key}"));
            }
        }
    }
    Ok(properties)
}

fn problems(tables: &[Table], values: &Config, v9: bool) -> BTreeMap<String, String> {
    let wrong = values.iter().filter_map(|(name, value)| {
        let why = rule_of(tables, name, v9).map_or(Err(UNKNOWN.into()), |rule| rule.check(name, value, v9)).err()?;
        Some((name.clone(), why))
    });
    let missing = fields(tables).filter(|field| field.marks.contains('!') && !values.contains_key(field.name));
    wrong.chain(missing.map(|field| (field.name.into(), MISSING.into()))).collect()
}

pub(crate) fn validate(tables: &[Table], params: &Config, v9: bool) -> Outcome<()> {
    let errors = problems(tables, params, v9);
    if errors.is_empty() { Ok(()) } else { Err(ApiError::parameters(errors)) }
}

/// The properties in the value of a VM's option; none if it does not parse.
pub(crate) fn properties(option: &str, line: &str) -> Config {
    match rule_of(&[vm::OPTIONS], option, true) {
        Some(Rule::Properties(tables)) => parse_properties(tables, line).unwrap_or_default(),
        _ => Config::new(),
    }
}

pub(crate) fn is_option(name: &str, v9: bool) -> bool {
    rule_of(&[vm::OPTIONS], name, v9).is_some()
}

/// Whether a VM's option reads back as a JSON number.
pub(crate) fn is_numeric(name: &str) -> bool {
    matches!(rule_of(&[vm::OPTIONS], name, true), Some(Rule::Flag | Rule::Int(..)))
}

pub(crate) fn is_drive_flag(name: &str) -> bool {
    matches!(
        name,
        "backup"
            | "detect_zeroes"
            | "iothread"
            | "pre-enrolled-keys"
            | "replicate"
            | "ro"
            | "scsiblock"
            | "shared"
            | "snapshot"
            | "ssd"
    )
}
