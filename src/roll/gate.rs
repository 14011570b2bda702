//! Whether etcd can do without an instance.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::fleet::has_quorum;

/// How far an instance that holds a member's volume has got with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemberState {
    /// It has not started etcd on it.
    HasVolume,
    Started,
    /// It has had a quorum, and its API server answers.
    Ready,
}

/// By instance id.
pub type MemberStates = BTreeMap<String, MemberState>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backup {
    Owed,
    TakenOrSkipped,
    /// Only a leader takes one, so there may be no quorum for a replacement to join.
    Unanswered,
}

/// What is known of etcd at this moment.
pub struct Etcd {
    /// How many members it has, or is to have.
    pub size: usize,
    pub states: MemberStates,
    /// Instances that are being terminated, or that their group will replace by itself. They may still run.
    pub leaving: BTreeSet<String>,
    /// Whether the states are the API's word, which is better than that of the members.
    pub has_api: bool,
    pub backup: Backup,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Terminate,
    BackUpFirst,
    Wait(String),
}

pub fn judge(etcd: &Etcd, id: &str) -> Verdict {
    let is_working = match etcd.states.get(id) {
        None | Some(MemberState::HasVolume) => return Verdict::Terminate,
        _ if etcd.backup == Backup::Owed => return Verdict::BackUpFirst,
        Some(state) => *state == MemberState::Ready && etcd.backup != Backup::Unanswered,
    };
    // Where none can finish booting, waiting for that would stop the very roll that mends them.
    let needed = match etcd.has_api || is_working {
        true => MemberState::Ready,
        false => MemberState::Started,
    };
    let stays = |other: &String| other != id && !etcd.leaving.contains(other);
    let others = etcd.states.iter().filter(|(other, _)| stays(other));
    let (voters, size) = (others.filter(|(_, it)| **it >= needed).count(), etcd.size);
    match has_quorum(voters, size) {
        true => Verdict::Terminate,
        false => Verdict::Wait(format!(
            "only {voters} of etcd's {size} members would be left, which is no quorum"
        )),
    }
}

/// Those of the instances that have got least far, unless all are ready.
pub fn laggards(states: &MemberStates, ids: &[&String]) -> BTreeSet<String> {
    let least = ids.iter().map(|id| states.get(*id)).min().flatten();
    let lags = |id: &&String| states.get(*id) == least && least != Some(&MemberState::Ready);
    ids.iter().copied().filter(lags).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::Backup::*;
    use super::*;

    /// A letter for each of the instances `0`, `1`…: no volume `-`, `v`olume, `s`tarted, `r`eady, or ready and `l`eaving.
    fn etcd(letters: &str, has_api: bool, backup: Backup) -> Etcd {
        let all = || letters.char_indices().map(|(id, it)| (id.to_string(), it));
        let state = |(id, letter)| match letter {
            '-' => None,
            'v' => Some((id, MemberState::HasVolume)),
            's' => Some((id, MemberState::Started)),
            _ => Some((id, MemberState::Ready)),
        };
        Etcd {
            size: letters.len(),
            states: all().filter_map(state).collect(),
            leaving: all().filter(|it| it.1 == 'l').map(|it| it.0).collect(),
            has_api,
            backup,
        }
    }

    fn wait(voters: usize, size: usize) -> Verdict {
        Verdict::Wait(format!(
            "only {voters} of etcd's {size} members would be left, which is no quorum"
        ))
    }

    #[test]
    fn a_member_goes_only_if_those_that_stay_are_a_majority() {
        for (members, expected) in [
            ("r", Verdict::Terminate),
            ("rrr", Verdict::Terminate),
            ("lrr", Verdict::Terminate),
            ("rrs", wait(1, 3)),
            ("rrl", wait(1, 3)),
            ("r--", wait(0, 3)),
            ("rrrr-", Verdict::Terminate),
            ("rrrv-", wait(2, 5)),
        ] {
            for has_api in [true, false] {
                let verdict = judge(&etcd(members, has_api, TakenOrSkipped), "0");
                assert_eq!(verdict, expected, "{members} {has_api}");
            }
        }
    }

    #[test]
    fn a_backup_comes_first_unless_the_instance_runs_no_member() {
        for (members, expected) in [
            ("---", Verdict::Terminate),
            ("v--", Verdict::Terminate),
            ("srr", Verdict::BackUpFirst),
            ("r", Verdict::BackUpFirst),
        ] {
            let verdict = judge(&etcd(members, true, Owed), "0");
            assert_eq!(verdict, expected, "{members}");
        }
    }

    #[test]
    fn started_members_count_only_where_nothing_shows_that_etcd_works() {
        for (members, has_api, backup, expected) in [
            ("sss", false, TakenOrSkipped, Verdict::Terminate),
            ("ssr", false, TakenOrSkipped, Verdict::Terminate),
            ("ssv", false, TakenOrSkipped, wait(1, 3)),
            ("sss", true, TakenOrSkipped, wait(0, 3)),
            ("rss", false, TakenOrSkipped, wait(0, 3)),
            ("rss", false, Unanswered, Verdict::Terminate),
            ("rss", true, Unanswered, wait(0, 3)),
        ] {
            let verdict = judge(&etcd(members, has_api, backup), "0");
            assert_eq!(verdict, expected, "{members} {has_api} {backup:?}");
        }
    }

    #[test]
    fn the_members_that_have_got_least_far_lag() {
        let ids = ["0", "1", "2"].map(str::to_owned);
        for (members, expected) in [("rrr-", ""), ("rsr", "1"), ("vsv", "02"), ("sv-", "2")] {
            let found = laggards(&etcd(members, false, Owed).states, &ids.each_ref());
            assert_eq!(String::from_iter(found), expected, "{members}");
        }
    }
}
