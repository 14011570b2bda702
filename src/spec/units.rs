//! Versions, quantities and durations as Kubernetes and kops spell them.

use std::ops::RangeInclusive;
use std::time::Duration;

use semver::Version;

/// The minor versions of Kubernetes 1 that can be run.
pub const SUPPORTED_MINORS: RangeInclusive<u64> = 32..=37;

/// A version with or without its `v`.
pub fn parse_version(text: &str) -> Option<Version> {
    text.strip_prefix(['v', 'V']).unwrap_or(text).parse().ok()
}

/// The value of a Kubernetes quantity: 0.2 for `200m`, 1024 for `1Ki`.
pub fn quantity(text: &str) -> Option<f64> {
    let (number, suffix) = leading_number(text)?;
    let power =
        |letter: &str| Some("KMGTPE".find(letter).filter(|_| letter.len() == 1)? as i32 + 1);
    let value = match (suffix, suffix.strip_suffix('i')) {
        ("", _) => number,
        ("m", _) => number / 1000.0,
        ("k", _) => number * 1000.0,
        ("K", _) => return None,
        (_, Some(letter)) => number * 1024_f64.powi(power(letter)?),
        _ => match power(suffix) {
            Some(power) => number * 1000_f64.powi(power),
            None => text.parse().ok()?,
        },
    };
    value.is_finite().then_some(value)
}

/// A duration in Go's form, such as `48h20m` or `1.5h`.
pub fn duration(text: &str) -> Option<Duration> {
    if text == "0" {
        return Some(Duration::ZERO);
    }
    let (mut seconds, mut rest) = (0.0, text);
    loop {
        let (number, after) = leading_number(rest)?;
        let unit_end = after.find(|c: char| !c.is_alphabetic());
        let (unit, after) = after.split_at(unit_end.unwrap_or(after.len()));
        seconds += match unit {
            "h" => number * 3600.0,
            "m" => number * 60.0,
            "s" => number,
            "ms" => number / 1e3,
            "us" | "µs" => number / 1e6,
            "ns" => number / 1e9,
            _ => return None,
        };
        if after.is_empty() {
            return Duration::try_from_secs_f64(seconds).ok();
        }
        rest = after;
    }
}

fn leading_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, rest) = text.split_at(end.unwrap_or(text.len()));
    Some((number.parse().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities() {
        for (text, value) in [("200m", 0.2), ("2", 2.0), ("1.5Gi", 1.5 * 1073741824.0)] {
            assert_eq!(quantity(text), Some(value), "{text}");
        }
        for (text, value) in [("1G", 1e9), ("3k", 3e3), ("1e3", 1e3), ("1Ki", 1024.0)] {
            assert_eq!(quantity(text), Some(value), "{text}");
        }
        for text in ["", "Gi", "1GB", "1 Gi", "-1", "1K", "1i", "1e999"] {
            assert_eq!(quantity(text), None, "{text}");
        }
    }

    #[test]
    fn durations() {
        for (text, millis) in [
            ("0", 0),
            ("48h20m", 174_000_000),
            ("1.5s", 1500),
            ("5ms", 5),
        ] {
            assert_eq!(duration(text), Some(Duration::from_millis(millis)));
        }
        for text in ["", "10", "1d", "h", "1h 5m", "-1s"] {
            assert_eq!(duration(text), None, "{text}");
        }
    }
}
