//! Zones, regions and partitions.

/// The region of a zone, Local and Wavelength zones included. Zone ids (`use1-az1`) have none.
pub fn region_of_zone(zone: &str) -> Option<&str> {
    let digits = zone.find(|c: char| c.is_ascii_digit())?;
    let words = zone[..digits].strip_suffix('-')?;
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase());
    if !words.contains('-') || !words.split('-').all(is_word) {
        return None;
    }
    let end = zone[digits..].find(|c: char| !c.is_ascii_digit())?;
    Some(&zone[..digits + end])
}

/// The domain of IP-based hostnames, whatever the DHCP options say.
pub fn hostname_domain(region: &str) -> String {
    match region {
        "us-east-1" => "ec2.internal".to_owned(),
        _ => format!("{region}.compute.internal"),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Partition {
    pub name: &'static str,
    pub dns_suffix: &'static str,
}

impl Partition {
    pub fn of(region: &str) -> Self {
        let (_, name, dns_suffix) = [
            ("cn-", "aws-cn", "amazonaws.com.cn"),
            ("us-gov-", "aws-us-gov", "amazonaws.com"),
            ("eusc-de-", "aws-eusc", "amazonaws.eu"),
            ("us-iso-", "aws-iso", "c2s.ic.gov"),
            ("us-isob-", "aws-iso-b", "sc2s.sgov.gov"),
            ("eu-isoe-", "aws-iso-e", "cloud.adc-e.uk"),
            ("us-isof-", "aws-iso-f", "csp.hci.ic.gov"),
        ]
        .into_iter()
        .find(|(prefix, ..)| region.starts_with(prefix))
        .unwrap_or(("", "aws", "amazonaws.com"));
        Self { name, dns_suffix }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_zone_form_has_its_region_and_partition() {
        for (zone, region, partition) in [
            ("us-west-2a", "us-west-2", "aws"),
            ("us-west-2-lax-1a", "us-west-2", "aws"),
            ("us-east-1-wl1-bos-wlz-1", "us-east-1", "aws"),
            ("us-gov-east-1a", "us-gov-east-1", "aws-us-gov"),
            ("cn-north-1a", "cn-north-1", "aws-cn"),
            ("us-isob-east-1a", "us-isob-east-1", "aws-iso-b"),
            ("eusc-de-east-1a", "eusc-de-east-1", "aws-eusc"),
        ] {
            assert_eq!(region_of_zone(zone), Some(region));
            assert_eq!(Partition::of(region).name, partition);
        }
    }

    #[test]
    fn ids_and_bare_regions_are_not_zones() {
        for text in ["use1-az1", "eu-west-1", "", "1a", "EU-WEST-1a"] {
            assert_eq!(region_of_zone(text), None, "{text}");
        }
    }
}
