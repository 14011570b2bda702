//! What a value without quotes means. Kubernetes, Helm and kops share one reader, of YAML 1.1.

use serde_json::Value as Json;

/// The value as Kubernetes reads it.
pub(super) fn resolve(text: &str) -> Json {
    let is_usual_case = || {
        let rest = text.get(1..).unwrap_or_default();
        text == text.to_uppercase() || rest == rest.to_lowercase()
    };
    let flag = boolean(text).filter(|_| is_usual_case()).map(Json::Bool);
    flag.or_else(|| number(text)).unwrap_or_else(|| text.into())
}

/// YAML 1.1's spellings, in any case.
pub fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let yes = among(["true", "yes", "on", "y"]);
    (yes || among(["false", "no", "off", "n"])).then_some(yes)
}

/// A number as Kubernetes reads it: `0644` is octal, `1_000` is a thousand, and `0-3` is none.
pub fn number(text: &str) -> Option<Json> {
    let float = |text: &str| serde_json::Number::from_f64(text.parse().ok()?).map(Json::Number);
    let plain = text.replace('_', "");
    match text.chars().next()? {
        '0'..='9' | '+' | '-' => integer(&plain).or_else(|| float(&plain)),
        '.' if separates_digits(text) => float(&plain),
        _ => None,
    }
}

fn integer(text: &str) -> Option<Json> {
    let unsigned = without_sign(text).to_ascii_lowercase();
    let size = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)]
        .into_iter()
        .find_map(|(prefix, radix)| {
            let digits = unsigned.strip_prefix(prefix)?;
            let size = u64::from_str_radix(digits, radix).ok();
            size.filter(|_| !digits.starts_with('+'))
        })?;
    match text.as_bytes()[0] {
        b'-' => i64::try_from(-i128::from(size)).ok().map(Json::from),
        b'+' => i64::try_from(size).ok().map(Json::from),
        _ => Some(size.into()),
    }
}

/// Whether each underscore has a digit on both sides.
fn separates_digits(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    text.match_indices('_')
        .all(|(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit))
}

pub(super) fn without_sign(text: &str) -> &str {
    text.strip_prefix(['-', '+']).unwrap_or(text)
}

/// Whether some reader, of YAML 1.1 or 1.2, would take it for anything but this text.
pub(super) fn has_other_type(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    ["", "~", "null", "<<", "="].contains(&lower.as_str())
        || boolean(text).is_some()
        || looks_numeric(&lower)
        || is_date(text)
}

/// By its form, since readers differ in the sizes that they take.
fn looks_numeric(lower: &str) -> bool {
    let plain = lower.replace('_', "");
    let unsigned = without_sign(&plain);
    let has_radix = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .filter_map(|(prefix, radix)| Some((without_sign(unsigned.strip_prefix(prefix)?), radix)))
        .any(|(digits, radix)| digits.chars().all(|c| c.is_digit(radix)));
    let starts_as_number = unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    // With colons it is in base 60, unless they follow an address's dots.
    let whole = unsigned.split('.').next().unwrap_or_default();
    let decimal = whole.replace(':', "") + &unsigned[whole.len()..];
    !lower.starts_with('_')
        && starts_as_number
        && (has_radix || [".inf", ".nan"].contains(&unsigned) || decimal.parse::<f64>().is_ok())
}

/// `2024-01-02`, with or without a time.
fn is_date(text: &str) -> bool {
    let day = text.split(['T', 't', ' ']).next().unwrap_or_default();
    let lengths: Vec<usize> = day.split('-').map(str::len).collect();
    matches!(lengths[..], [4, 1 | 2, 1 | 2]) && day.bytes().all(|c| c.is_ascii_digit() || c == b'-')
}
