//! What a Node's `providerID` says about its machine.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProviderId<'a> {
    Ec2 { zone: Option<&'a str>, id: &'a str },
    Fargate,
    Foreign,
}

impl<'a> ProviderId<'a> {
    /// None if it is not set. As in the cloud controller, the last segment decides.
    pub fn parse(text: &'a str) -> Option<Self> {
        let path = match text.split_once("://") {
            _ if text.is_empty() => return None,
            Some(("aws", path)) => path,
            Some(_) => return Some(Self::Foreign),
            None => text,
        };
        let mut segments = path.rsplit('/').filter(|segment| !segment.is_empty());
        Some(match segments.next() {
            Some(id) if id.starts_with("i-") => Self::Ec2 {
                zone: segments.next(),
                id,
            },
            Some(name) if name.starts_with("fargate-") => Self::Fargate,
            _ => Self::Foreign,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::ProviderId::{self, *};

    #[test]
    fn every_form_has_its_kind() {
        let ec2 = |zone| Some(Ec2 { zone, id: "i-0abc" });
        for (text, kind) in [
            ("", None),
            ("aws:///us-west-2a/i-0abc", ec2(Some("us-west-2a"))),
            (
                "aws:///us-west-2-lax-1a/i-0abc",
                ec2(Some("us-west-2-lax-1a")),
            ),
            ("aws:////i-0abc", ec2(None)),
            ("i-0abc", ec2(None)),
            ("aws:///us-west-2a/1f3/fargate-10.0.55.27", Some(Fargate)),
            ("gce://project/europe-west1-b/i-0abc", Some(Foreign)),
            ("aws:///us-west-2a/vol-0abc", Some(Foreign)),
            ("aws://", Some(Foreign)),
        ] {
            assert_eq!(ProviderId::parse(text), kind, "{text}");
        }
    }
}
