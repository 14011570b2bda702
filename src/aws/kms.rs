//! Customers' KMS keys and their grants.

use aws_sdk_kms::types::{KeyManagerType, KeyMetadata};

use super::{Aws, During};
use crate::error::Result;

/// None for a key that AWS manages, which the whole account may use through that key's service.
pub async fn customer_key(aws: &Aws, name: &str) -> Result<Option<KeyMetadata>> {
    if name.contains("alias/aws/") {
        return Ok(None);
    }
    let reply = aws.kms().describe_key().key_id(name).send().await;
    let key = reply.during("kms:DescribeKey")?.key_metadata;
    Ok(key.filter(|key| key.key_manager != Some(KeyManagerType::Aws)))
}

pub async fn has_grant_to(aws: &Aws, key: &KeyMetadata, principal: &str) -> Result<bool> {
    let request = aws.kms().list_grants().set_key_id(key.arn.clone());
    let grants = request
        .grantee_principal(principal)
        .into_paginator()
        .items();
    let grants = grants.send().try_collect().await.during("kms:ListGrants")?;
    Ok(grants
        .iter()
        .any(|it| it.grantee_principal() == Some(principal)))
}
