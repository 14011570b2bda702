//! The order for etcd's leader to remove members, and its answer. `templates/node/lib/roster.sh` is the other side.

use jiff::Timestamp;

use super::protocol::{
    ROSTER_ID, ROSTER_LEAVES, ROSTER_REMOVED, ROSTER_SERVES, ROSTER_STAYS, ROSTER_UNTIL,
    TIME_FORMAT, values,
};

pub struct Order<'a> {
    /// Tells the answer to this order from those to earlier ones.
    pub id: String,
    pub stays: &'a [String],
    /// Without any, the leader only answers.
    pub leaves: &'a [String],
}

impl Order<'_> {
    /// It lapses, so that a killed command's order is not carried out on some later day.
    pub fn text(&self, until: Timestamp) -> String {
        let (id, until) = (&self.id, until.strftime(TIME_FORMAT));
        let (stays, leaves) = (self.stays.join(" "), self.leaves.join(" "));
        format!(
            "{ROSTER_ID} {id}\n{ROSTER_UNTIL} {until}\n{ROSTER_STAYS} {stays}\n{ROSTER_LEAVES} {leaves}\n"
        )
    }

    pub fn is_answered_by(&self, answer: &str) -> bool {
        values(answer, ROSTER_ID).next() == Some(self.id.as_str())
    }

    /// Why this answer does not show the order carried out, unless it does.
    pub fn objection(&self, answer: &str) -> Option<String> {
        if !self.is_answered_by(answer) {
            return Some("etcd's leader has not answered".to_owned());
        }
        let without = |word: &str, members: &[String]| {
            let is_named = |member: &&String| values(answer, word).any(|it| it == *member);
            members.iter().find(|it| !is_named(it)).cloned()
        };
        let silent = without(ROSTER_SERVES, self.stays)
            .map(|member| format!("member {member} does not answer etcd's leader"));
        silent.or_else(|| {
            let member = without(ROSTER_REMOVED, self.leaves)?;
            Some(format!("etcd still has member {member}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_answer_to_this_very_order_counts() {
        let members = ["a", "b", "c"].map(str::to_owned);
        let order = Order {
            id: "7".to_owned(),
            stays: &members[..1],
            leaves: &members[1..],
        };
        let until = "2026-03-09T01:02:03Z".parse().unwrap();
        assert_eq!(
            order.text(until),
            "id 7\nuntil 20260309T010203Z\nstays a\nleaves b c\n"
        );
        for (answer, expected) in [
            ("", "has not answered"),
            ("id 6\nserves a\nremoved b\nremoved c\n", "has not answered"),
            ("id 7\nserves aa\nremoved b\nremoved c\n", "a does not"),
            ("id 7\nserves a\nremoved b\n", "still has member c"),
        ] {
            let objection = order.objection(answer).unwrap();
            assert!(objection.contains(expected), "{answer}: {objection}");
        }
        let whole = "id 7\nserves a\nremoved b\nremoved c\n";
        assert_eq!(order.objection(whole), None);
    }
}
