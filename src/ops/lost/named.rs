//! Finds what an ordinary delete looks up by the names in the state: DNS records and the OIDC provider.

use crate::aws::{self, Listing, send};
use crate::error::Result;
use crate::node::addons;
use crate::resources::network::dns::{self, DnsRecord};
use crate::resources::swept::external_records::all_sets;
use crate::resources::{Key, Kind, Ownership, Reader};
use crate::ui;

/// Each kind still proves what is the cluster's before it is deleted.
pub async fn keys(reader: &Reader<'_>) -> Result<Vec<Key>> {
    let (records, issuer) = futures::join!(Box::pin(records(reader)), Box::pin(issuer(reader)));
    let mut keys = Vec::new();
    for (what, found) in [("DNS records", records), ("OIDC provider", issuer)] {
        match found {
            // Credentials for a cluster that has neither need no such rights.
            Err(error) if aws::is_denied(&error) => ui::warn(format_args!(
                "cannot look for the cluster's {what}, so any stay: {error}"
            )),
            found => keys.extend(found?),
        }
    }
    Ok(keys)
}

async fn records(reader: &Reader<'_>) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    // One by one, since Route 53 takes only five calls a second.
    for zone in reader.route53().list_hosted_zones().all().await? {
        let id = zone.id().trim_start_matches("/hostedzone/");
        for set in all_sets(reader, id).await? {
            if let Some(name) = dns::marked_for(reader, &set) {
                keys.push(Key::new(Kind::DnsRecord, DnsRecord::name(name, id)));
                keys.push(Key::new(Kind::ZoneLink, id));
            }
        }
    }
    Ok(keys)
}

async fn issuer(reader: &Reader<'_>) -> Result<Vec<Key>> {
    let request = reader.iam().list_open_id_connect_providers();
    let listed = send!("iam:ListOpenIDConnectProviders", request).await?;
    let arns = listed.open_id_connect_provider_list().iter();
    let arns = arns.filter_map(|provider| provider.arn());
    let in_s3 = arns.filter(|arn| addons::issuer_location(arn, reader.region).is_some());
    reader.look_for(in_s3.map(|arn| Key::new(Kind::OidcProvider, arn)));
    let mut keys = Vec::new();
    for found in Kind::OidcProvider.list(reader).await? {
        if found.ownership != Ownership::Foreign
            && let Some(root) = addons::issuer_location(&found.id, reader.region)
        {
            let document = |path| Key::new(Kind::IssuerDocument, format!("{root}/{path}"));
            keys.extend(addons::ISSUER_DOCUMENTS.map(document));
            keys.push(found.key);
        }
    }
    Ok(keys)
}
