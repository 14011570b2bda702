//! How far the answers of IAM's policy simulator can be trusted.

use aws_sdk_iam::types::{
    ContextEntry, ContextKeyTypeEnum, EvaluationResult, PolicyEvaluationDecisionType as Decision,
};

pub(super) fn is_allowed(result: &EvaluationResult) -> bool {
    *result.eval_decision() == Decision::Allowed
}

/// Whether a denial for one resource rests on nothing that a real request would add. The simulator
/// does not say which keys it lacked for an organisation's policies or a boundary.
pub(super) fn is_final(result: &EvaluationResult) -> bool {
    let resources = result.resource_specific_results();
    let by_organisation = result.organizations_decision_detail();
    let boundaries = resources
        .iter()
        .map(|it| it.permissions_boundary_decision_detail());
    let mut boundaries = boundaries
        .chain([result.permissions_boundary_decision_detail()])
        .flatten();
    result.missing_context_values().is_empty()
        && resources
            .iter()
            .all(|it| it.missing_context_values().is_empty())
        && by_organisation.is_none_or(|it| it.allowed_by_organizations())
        && boundaries.all(|it| it.allowed_by_permissions_boundary())
}

/// For the many policies that keep an account to its regions.
pub(super) fn in_region(region: &str) -> ContextEntry {
    ContextEntry::builder()
        .context_key_name("aws:RequestedRegion")
        .context_key_type(ContextKeyTypeEnum::String)
        .context_key_values(region)
        .build()
}
