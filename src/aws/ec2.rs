//! Filters, tags and values, between the SDK's forms and ours.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{Filter, Tag};

/// The most values that one call may filter by.
pub const FILTER_VALUES: usize = 200;

pub fn filter(
    name: impl Into<String>,
    values: impl IntoIterator<Item = impl Into<String>>,
) -> Filter {
    Filter::builder()
        .name(name)
        .set_values(Some(values.into_iter().map(Into::into).collect()))
        .build()
}

pub fn ec2_tags(tags: &[Tag]) -> BTreeMap<String, String> {
    tag_map(tags.iter().map(|tag| (tag.key(), tag.value())))
}

pub fn to_ec2_tags(tags: &BTreeMap<String, String>) -> Vec<Tag> {
    tags.iter()
        .map(|(key, value)| Tag::builder().key(key).value(value).build())
        .collect()
}

pub fn iam_tags(tags: &[aws_sdk_iam::types::Tag]) -> BTreeMap<String, String> {
    tag_map(tags.iter().map(|tag| (Some(tag.key()), Some(tag.value()))))
}

pub fn to_iam_tags(tags: &BTreeMap<String, String>) -> Option<Vec<aws_sdk_iam::types::Tag>> {
    let tag = |(key, value)| aws_sdk_iam::types::Tag::builder().key(key).value(value);
    tags.iter().map(|pair| tag(pair).build().ok()).collect()
}

/// Any service's tags as a map.
pub fn tag_map<'a>(
    tags: impl Iterator<Item = (Option<&'a str>, Option<&'a str>)>,
) -> BTreeMap<String, String> {
    tags.filter_map(|(key, value)| Some((key?.to_owned(), value.unwrap_or_default().to_owned())))
        .collect()
}

/// An optional string in a reply, which AWS leaves empty as often as it leaves it out.
pub fn non_empty(text: Option<&str>) -> Option<String> {
    text.filter(|text| !text.is_empty()).map(str::to_owned)
}

pub fn string(text: Option<&str>) -> String {
    text.unwrap_or_default().to_owned()
}

pub fn timestamp(time: aws_smithy_types::DateTime) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_nanosecond(time.as_nanos()).ok()
}
