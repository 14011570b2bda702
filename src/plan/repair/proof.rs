//! Whether etcd's data, and its quorum, are safe without some members' volumes. In doubt they are not.

use std::collections::BTreeSet;

use crate::cluster::pins::Pins;
use crate::cluster::protocol;
use crate::error::{Error, Result};

const MEND_FIRST: &str = "mend those first: `kedger validate cluster` says what is wrong with them";

/// A member that has had a quorum on this volume in the present generation, and whose API server answers.
#[derive(Debug, Clone)]
pub struct Voter {
    pub member: String,
    pub volume: String,
}

pub struct Voters<'a> {
    /// The spec's, which all stay.
    pub members: Vec<String>,
    pub serving: Vec<Voter>,
    /// With the volumes that go retired.
    pub pins: &'a Pins,
}

impl Voters<'_> {
    fn is_going(&self, voter: &Voter) -> bool {
        self.pins.retired_volumes.contains_key(&voter.volume)
    }

    /// The members that do not serve from a volume that stays.
    fn unproven(&self) -> Vec<&str> {
        let proves = |voter: &Voter, member: &str| voter.member == member && !self.is_going(voter);
        let members = self.members.iter().map(String::as_str);
        Vec::from_iter(members.filter(|member| !self.serving.iter().any(|it| proves(it, member))))
    }

    /// A member that is down needs a majority of others. One that works is not taken down while another is.
    pub fn check_replacement(&self, member: &str) -> Result<()> {
        let size = self.members.len();
        if size == 1 {
            return Err(Error::new(format!(
                "{member} is etcd's only member, so there is no other to copy its data from"
            ))
            .hint("to move it, grow to three members and then delete two")
            .hint("if its volume is damaged, run `kedger restore cluster --backup ID --replace-volume VOLUME`"));
        }
        let mut down = self.unproven();
        down.retain(|other| *other != member);
        let (others, names) = (size - 1 - down.len(), down.join(", "));
        if 2 * others <= size {
            return Err(Error::new(format!(
                "only {others} of etcd's {size} members would be left, which is no quorum; not serving: {names}"
            ))
            .hint(MEND_FIRST)
            .hint("if their data is lost too, see `kedger restore cluster --help`"));
        }
        let works = (self.serving.iter()).any(|it| it.member == member && self.is_going(it));
        if works && !down.is_empty() {
            let message = format!("member {member} works, and stays while others do not: {names}");
            return Err(Error::new(message).hint(MEND_FIRST));
        }
        Ok(())
    }

    /// Whether the member votes from its new volume, in a majority that needs no old one.
    pub fn is_refilled(&self, member: &str) -> bool {
        let unproven = self.unproven();
        !unproven.contains(&member) && 2 * unproven.len() < self.members.len()
    }

    pub fn check_removal(&self) -> Result<()> {
        let down = self.unproven().join(", ");
        if down.is_empty() {
            return Ok(());
        }
        Err(Error::new(format!(
            "the smaller quorum needs every member that stays; not serving: {down}"
        ))
        .hint(MEND_FIRST))
    }
}

/// The last look before volumes are deleted: neither the state nor the nodes may still count on one.
pub fn check_unused(volumes: &BTreeSet<&str>, pins: &Pins, discovery: &str) -> Result<()> {
    let mut in_use = protocol::etcd_volumes(discovery).chain(pins.etcd_volumes.clone());
    match in_use.find(|(_, id)| volumes.contains(id.as_str())) {
        Some((member, id)) => Err(
            Error::new(format!("{id} stays, since member {member} has it"))
                .hint("run the same command again"),
        ),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::pins::RetiredVolume;

    /// A letter for each of the members `0`, `1`…: it `s`erves, serves from a `r`etired volume, or is down `-`.
    fn with<T>(letters: &str, ask: impl Fn(&Voters) -> T) -> T {
        let all = || letters.char_indices().map(|(at, it)| (at.to_string(), it));
        let mut pins = Pins::default();
        for (member, _) in all().filter(|it| it.1 == 'r') {
            let retired = RetiredVolume::of(&member);
            pins.retired_volumes.insert(member, retired);
        }
        let voter = |(member, _): (String, char)| Voter {
            volume: member.clone(),
            member,
        };
        ask(&Voters {
            members: all().map(|it| it.0).collect(),
            serving: all().filter(|it| it.1 != '-').map(voter).collect(),
            pins: &pins,
        })
    }

    #[test]
    fn a_volume_is_replaced_only_beside_a_majority_on_volumes_that_stay() {
        for (letters, refusal) in [
            ("rss", ""),
            ("-ss", ""),
            ("-sss-", ""),
            ("ssss-", ""),
            ("r", "only member"),
            ("-", "only member"),
            ("rs-", "only 1 of etcd's 3"),
            ("-sr", "no quorum; not serving: 2"),
            ("-ss--", "only 2 of etcd's 5"),
            ("rsss-", "works, and stays while others do not: 4"),
        ] {
            let error = with(letters, |it| it.check_replacement("0")).err();
            let said = error.as_ref().map_or("", Error::message);
            let fits = said.contains(refusal) && said.is_empty() == refusal.is_empty();
            assert!(fits, "{letters}: {said}");
        }
    }

    #[test]
    fn an_old_volume_is_spare_once_its_member_serves_from_the_new_one() {
        for (letters, expected) in [
            ("sss", true),
            ("ss-", true),
            ("rss", false),
            ("-ss", false),
            ("s--", false),
            ("sr-", false),
        ] {
            let found = with(letters, |it| it.is_refilled("0"));
            assert_eq!(found, expected, "{letters}");
        }
    }

    #[test]
    fn members_are_removed_only_while_all_that_stay_serve() {
        for (letters, expected) in [("s", true), ("sss", true), ("ss-", false), ("r", false)] {
            let found = with(letters, |it| it.check_removal().is_ok());
            assert_eq!(found, expected, "{letters}");
        }
    }

    #[test]
    fn a_volume_that_the_nodes_or_the_state_name_is_not_deleted() {
        let mut pins = Pins::default();
        (pins.etcd_volumes).insert("a".to_owned(), "vol-1".to_owned());
        let may_go = |id| check_unused(&[id].into(), &pins, "etcd-volume b vol-2\n").is_ok();
        assert_eq!(
            ["vol-1", "vol-2", "vol-3"].map(may_go),
            [false, false, true]
        );
    }
}
