//! A launch template, as its latest version. Any change makes a new version.

use std::collections::BTreeMap;
use std::io::Read;

use aws_sdk_ec2::types::{self as ec2, ResourceType};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join;

use crate::aws::{self, Aws, During, Listing};
use crate::cluster::names::{CONFIG_TAG, GROUP_TAG, ID_TAG, NAME_TAG, VERSION_TAG};
use crate::error::Result;
use crate::resources::{Created, Cx, Diff, Fields, Found, Ownership, Reader, Ref, Resource, Tags};

/// The longest description that a version can have.
const DESCRIPTION_LIMIT: usize = 255;

#[derive(Debug, Clone, PartialEq)]
pub struct Disk {
    pub size: Option<i32>,
    pub kind: Option<String>,
    pub iops: Option<i32>,
    pub throughput: Option<i32>,
    pub encrypted: bool,
    pub kms_key: Option<String>,
    pub delete_on_termination: bool,
}

impl Disk {
    fn describe(&self) -> String {
        let Self {
            size,
            kind,
            iops,
            throughput,
            encrypted,
            kms_key,
            delete_on_termination,
        } = self;
        let words = [
            size.map(|size| format!("{size} GiB")),
            kind.clone(),
            iops.map(|iops| format!("{iops} IOPS")),
            throughput.map(|throughput| format!("{throughput} MiB/s")),
            Some(
                if *encrypted {
                    "encrypted"
                } else {
                    "unencrypted"
                }
                .to_owned(),
            ),
            kms_key.clone(),
            (!delete_on_termination).then(|| "kept after termination".to_owned()),
        ];
        words.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

#[derive(Debug, Clone, Default)]
pub struct LaunchTemplate {
    pub image: String,
    pub instance_type: String,
    pub profile: Option<Ref>,
    pub security_groups: Vec<Ref>,
    pub public_address: Option<bool>,
    pub ssh_key: Option<String>,
    /// Overrides the subnet's.
    pub hostname_type: Option<String>,
    /// By device name.
    pub disks: BTreeMap<String, Disk>,
    pub ebs_optimized: Option<bool>,
    pub metadata_disabled: bool,
    /// True unless it is turned off, since an account can turn it on. No instance with a slash in a tag's key then launches.
    pub allows_metadata_tags: bool,
    pub http_tokens: Option<String>,
    pub hop_limit: Option<i32>,
    pub detailed_monitoring: bool,
    pub cpu_credits: Option<String>,
    pub tenancy: Option<String>,
    pub spot_price: Option<String>,
    pub user_data: Vec<u8>,
    pub instance_tags: Tags,
    /// What a launch makes beside the instance, and would not tag as it should.
    pub untagged: Vec<String>,
    /// A short digest of each part of the node configuration, so that a roll can say which one changed.
    pub config_parts: BTreeMap<String, String>,
    /// Of a version that exists.
    pub version: i64,
}

/// One spelling of a price, whatever zeros it was given with.
pub fn price(text: &str) -> String {
    text.parse::<f64>()
        .map_or_else(|_| text.to_owned(), |price| price.to_string())
}

/// What a launch makes. Tags for something that it does not make fail it.
fn launched(is_spot: bool) -> impl Iterator<Item = ResourceType> {
    [
        ResourceType::Instance,
        ResourceType::Volume,
        ResourceType::NetworkInterface,
    ]
    .into_iter()
    .chain(is_spot.then_some(ResourceType::SpotInstancesRequest))
}

/// An interface needs the labels that a tag policy may demand, and the cluster's tag, by which a pod
/// network may change it. That adds tags of its own, and 50 is the limit, so the rest stay off.
fn tags_for(resource: &ResourceType, of_instance: &Tags) -> Tags {
    let mut tags = of_instance.clone();
    if *resource == ResourceType::NetworkInterface {
        tags.retain(|key, _| {
            ![CONFIG_TAG, GROUP_TAG, NAME_TAG, VERSION_TAG].contains(&key.as_str())
                && !key.starts_with("k8s.io/role/")
        });
    }
    tags
}

/// None if someone has deleted the version, or its template.
pub async fn version(aws: &Aws, id: &str, number: i64) -> Result<Option<LaunchTemplate>> {
    let request = aws
        .ec2()
        .describe_launch_template_versions()
        .launch_template_id(id)
        .versions(number.to_string());
    let listed = aws::absent(
        request
            .send()
            .await
            .during("ec2:DescribeLaunchTemplateVersions"),
    )?;
    listed
        .and_then(|reply| reply.launch_template_versions?.pop())
        .as_ref()
        .map(LaunchTemplate::from_aws)
        .transpose()
}

impl LaunchTemplate {
    pub fn group(&self) -> &str {
        self.instance_tags.get(GROUP_TAG).map_or("", String::as_str)
    }

    fn from_aws(version: &ec2::LaunchTemplateVersion) -> Result<Self> {
        let number = version.version_number().unwrap_or_default();
        let Some(data) = version.launch_template_data() else {
            return Ok(Self {
                version: number,
                ..Self::default()
            });
        };
        let interface = data.network_interfaces().first();
        let groups = interface
            .into_iter()
            .flat_map(|interface| interface.groups())
            .chain(data.security_group_ids());
        let disk = |mapping: &ec2::LaunchTemplateBlockDeviceMapping| {
            let ebs = mapping.ebs()?;
            let disk = Disk {
                size: ebs.volume_size(),
                kind: ebs.volume_type().map(ToString::to_string),
                iops: ebs.iops(),
                throughput: ebs.throughput(),
                encrypted: ebs.encrypted().unwrap_or_default(),
                kms_key: aws::non_empty(ebs.kms_key_id()),
                delete_on_termination: ebs.delete_on_termination().unwrap_or(true),
            };
            Some((aws::string(mapping.device_name()), disk))
        };
        let tags_of = |resource: &ResourceType| {
            let mut specifications = data.tag_specifications().iter();
            let its = specifications.find(|tags| tags.resource_type() == Some(resource));
            its.map(|tags| aws::ec2_tags(tags.tags()))
                .unwrap_or_default()
        };
        let instance_tags = tags_of(&ResourceType::Instance);
        let parts = version
            .version_description()
            .unwrap_or_default()
            .split(' ')
            .filter_map(|part| part.split_once('='));
        Ok(Self {
            image: aws::string(data.image_id()),
            instance_type: aws::string(data.instance_type().map(|kind| kind.as_str())),
            profile: data
                .iam_instance_profile()
                .map(|profile| Ref::found(profile.arn().or(profile.name()))),
            security_groups: groups.map(Ref::id).collect(),
            public_address: interface.and_then(|interface| interface.associate_public_ip_address()),
            ssh_key: aws::non_empty(data.key_name()),
            hostname_type: data
                .private_dns_name_options()
                .and_then(|names| names.hostname_type())
                .map(ToString::to_string),
            disks: data
                .block_device_mappings()
                .iter()
                .filter_map(disk)
                .collect(),
            ebs_optimized: data.ebs_optimized(),
            metadata_disabled: data
                .metadata_options()
                .and_then(|options| options.http_endpoint())
                == Some(&ec2::LaunchTemplateInstanceMetadataEndpointState::Disabled),
            allows_metadata_tags: data
                .metadata_options()
                .and_then(|options| options.instance_metadata_tags())
                != Some(&ec2::LaunchTemplateInstanceMetadataTagsState::Disabled),
            http_tokens: data
                .metadata_options()
                .and_then(|options| options.http_tokens())
                .map(ToString::to_string),
            hop_limit: data
                .metadata_options()
                .and_then(|options| options.http_put_response_hop_limit()),
            detailed_monitoring: data
                .monitoring()
                .and_then(|monitoring| monitoring.enabled())
                .unwrap_or_default(),
            cpu_credits: data
                .credit_specification()
                .and_then(|credits| aws::non_empty(credits.cpu_credits())),
            tenancy: data
                .placement()
                .and_then(|placement| placement.tenancy())
                .map(ToString::to_string),
            spot_price: data.instance_market_options().map(|market| {
                price(
                    market
                        .spot_options()
                        .and_then(|spot| spot.max_price())
                        .unwrap_or_default(),
                )
            }),
            user_data: BASE64_STANDARD.decode(data.user_data().unwrap_or_default())?,
            untagged: launched(data.instance_market_options().is_some())
                .filter(|resource| tags_of(resource) != tags_for(resource, &instance_tags))
                .map(|resource| resource.to_string())
                .collect(),
            instance_tags,
            config_parts: parts
                .map(|(name, digest)| (name.to_owned(), digest.to_owned()))
                .collect(),
            version: number,
        })
    }

    fn to_aws(&self, cx: &Cx<'_>) -> Result<ec2::RequestLaunchTemplateData> {
        let mapping = |(device, disk): (&String, &Disk)| {
            let ebs = ec2::LaunchTemplateEbsBlockDeviceRequest::builder()
                .set_volume_size(disk.size)
                .set_volume_type(disk.kind.as_deref().map(Into::into))
                .set_iops(disk.iops)
                .set_throughput(disk.throughput)
                .encrypted(disk.encrypted)
                .set_kms_key_id(disk.kms_key.clone())
                .delete_on_termination(disk.delete_on_termination);
            ec2::LaunchTemplateBlockDeviceMappingRequest::builder()
                .device_name(device)
                .ebs(ebs.build())
                .build()
        };
        let interface = ec2::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
            .device_index(0)
            .delete_on_termination(true)
            .set_associate_public_ip_address(self.public_address)
            .set_groups(Some(cx.ids_of(&self.security_groups)?));
        let metadata = ec2::LaunchTemplateInstanceMetadataOptionsRequest::builder()
            .http_endpoint(ec2::LaunchTemplateInstanceMetadataEndpointState::Enabled)
            .instance_metadata_tags(ec2::LaunchTemplateInstanceMetadataTagsState::Disabled)
            .set_http_tokens(self.http_tokens.as_deref().map(Into::into))
            .set_http_put_response_hop_limit(self.hop_limit);
        let names = |kind: &str| {
            ec2::LaunchTemplatePrivateDnsNameOptionsRequest::builder()
                .hostname_type(kind.into())
                .enable_resource_name_dns_a_record(true)
                .build()
        };
        let market = |price: &str| {
            let spot = ec2::LaunchTemplateSpotMarketOptionsRequest::builder()
                .set_max_price(aws::non_empty(Some(price)));
            ec2::LaunchTemplateInstanceMarketOptionsRequest::builder()
                .market_type(ec2::MarketType::Spot)
                .spot_options(spot.build())
                .build()
        };
        let tags = |resource| {
            let tags = tags_for(&resource, &self.instance_tags);
            ec2::LaunchTemplateTagSpecificationRequest::builder()
                .resource_type(resource)
                .set_tags(Some(aws::to_ec2_tags(&tags)))
                .build()
        };
        let profile = ec2::LaunchTemplateIamInstanceProfileSpecificationRequest::builder()
            .set_arn(cx.ids_of(&self.profile)?.pop());
        Ok(ec2::RequestLaunchTemplateData::builder()
            .image_id(&self.image)
            .instance_type(self.instance_type.as_str().into())
            .iam_instance_profile(profile.build())
            .network_interfaces(interface.build())
            .set_key_name(self.ssh_key.clone())
            .set_private_dns_name_options(self.hostname_type.as_deref().map(names))
            .set_block_device_mappings(Some(self.disks.iter().map(mapping).collect()))
            .set_ebs_optimized(self.ebs_optimized)
            .metadata_options(metadata.build())
            .monitoring(
                ec2::LaunchTemplatesMonitoringRequest::builder()
                    .enabled(self.detailed_monitoring)
                    .build(),
            )
            .set_credit_specification(self.cpu_credits.as_ref().map(|credits| {
                ec2::CreditSpecificationRequest::builder()
                    .cpu_credits(credits)
                    .build()
            }))
            .set_placement(self.tenancy.as_deref().map(|tenancy| {
                ec2::LaunchTemplatePlacementRequest::builder()
                    .tenancy(tenancy.into())
                    .build()
            }))
            .set_instance_market_options(self.spot_price.as_deref().map(market))
            .set_user_data(aws::non_empty(Some(
                &BASE64_STANDARD.encode(&self.user_data),
            )))
            .set_tag_specifications(Some(
                launched(self.spot_price.is_some()).map(tags).collect(),
            ))
            .build())
    }

    fn description(&self) -> Option<String> {
        let mut text = String::new();
        for (name, digest) in &self.config_parts {
            let part = format!("{name}={digest} ");
            if text.len() + part.len() <= DESCRIPTION_LIMIT {
                text += &part;
            }
        }
        aws::non_empty(Some(text.trim_end()))
    }
}

impl Resource for LaunchTemplate {
    fn fields(&self, fields: &mut Fields) {
        let Self {
            image,
            instance_type,
            profile,
            security_groups,
            public_address,
            ssh_key,
            hostname_type,
            disks,
            ebs_optimized,
            metadata_disabled,
            allows_metadata_tags,
            http_tokens,
            hop_limit,
            detailed_monitoring,
            cpu_credits,
            tenancy,
            spot_price,
            user_data,
            instance_tags,
            untagged,
            config_parts: _,
            version: _,
        } = self;
        fields
            .text("image", image)
            .text("machineType", instance_type)
            .refs("instanceProfile", profile)
            .refs("securityGroups", security_groups);
        fields
            .optional("associatePublicIp", *public_address)
            .optional("sshKey", ssh_key.as_ref())
            .optional("hostnameType", hostname_type.as_ref());
        for (device, disk) in disks {
            fields.entry("volume", device, disk.describe()).owned();
        }
        fields
            .flag("ebsOptimized", *ebs_optimized == Some(true))
            .flag("metadataDisabled", *metadata_disabled)
            .flag("allowsMetadataTags", *allows_metadata_tags)
            .list("launchesUntagged", untagged)
            .optional("httpTokens", http_tokens.as_ref())
            .optional("httpPutResponseHopLimit", *hop_limit);
        fields
            .flag("detailedMonitoring", *detailed_monitoring)
            .optional("cpuCredits", cpu_credits.as_ref())
            .optional("tenancy", tenancy.as_ref())
            .optional("maxPrice", spot_price.as_ref());
        for (key, value) in instance_tags {
            fields.entry("instanceTag", key, value).owned();
        }
        let mut unzipped = Vec::new();
        let is_zipped = flate2::read::GzDecoder::new(user_data.as_slice())
            .read_to_end(&mut unzipped)
            .is_ok();
        let script = String::from_utf8_lossy(if is_zipped { &unzipped } else { user_data });
        fields
            .flag("userDataCompressed", is_zipped)
            .document("userData", aws::non_empty(Some(&script)));
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let ec2 = reader.aws.ec2();
        let templates = ec2
            .describe_launch_templates()
            .filters(reader.our_tag())
            .max_results(200)
            .all();
        // With no template named, one call gives the latest version of every template.
        let latest = ec2
            .describe_launch_template_versions()
            .versions("$Latest")
            .max_results(200)
            .all();
        let (templates, latest) = try_join(templates, latest).await?;
        let latest: BTreeMap<_, _> = latest
            .iter()
            .map(|version| (version.launch_template_id(), version))
            .collect();
        let mut found = Vec::new();
        for template in &templates {
            let id = template.launch_template_id();
            let have = match latest.get(&id) {
                Some(version) => Some(Self::from_aws(version)?),
                // Made or deleted between the two calls.
                None => {
                    version(
                        reader.aws,
                        id.unwrap_or_default(),
                        template.latest_version_number().unwrap_or(1),
                    )
                    .await?
                }
            };
            found.extend(have.map(|have| {
                reader
                    .ec2_found(id, template.tags(), have)
                    .named(aws::string(template.launch_template_name()))
                    .in_tagged_group(reader)
            }));
        }
        // A group of one cluster can have the same name in AWS as a group of another.
        for version in latest.values() {
            let name = aws::string(version.launch_template_name());
            if reader.groups.contains_key(&name) && found.iter().all(|it| it.key.name != name) {
                let have = Self::from_aws(version)?;
                let id = aws::string(version.launch_template_id());
                let ownership = reader.ownership(&id, &have.instance_tags);
                let is_anothers =
                    have.instance_tags.contains_key(ID_TAG) && ownership == Ownership::Foreign;
                found.extend(is_anothers.then(|| Found {
                    ownership,
                    ..Found::ours(name, id, have)
                }));
            }
        }
        Ok(found)
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        let request = cx
            .aws
            .ec2()
            .create_launch_template()
            .client_token(aws::client_token())
            .launch_template_name(cx.name())
            .set_version_description(self.description())
            .launch_template_data(self.to_aws(cx)?)
            .tag_specifications(cx.ec2_tags(ResourceType::LaunchTemplate));
        let made = cx
            .call("ec2:CreateLaunchTemplate", || request.clone().send())
            .await?;
        Created::new(
            made.launch_template()
                .and_then(|template| template.launch_template_id()),
            self.clone(),
        )
    }

    async fn update(&self, _have: &Self, _diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        let request = cx
            .aws
            .ec2()
            .create_launch_template_version()
            .client_token(aws::client_token())
            .launch_template_id(&cx.id)
            .set_version_description(self.description())
            .launch_template_data(self.to_aws(cx)?);
        cx.ensure("ec2:CreateLaunchTemplateVersion", &[], || {
            request.clone().send()
        })
        .await
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        cx.remove("ec2:DeleteLaunchTemplate", || {
            cx.aws
                .ec2()
                .delete_launch_template()
                .launch_template_id(&cx.id)
                .send()
        })
        .await
    }
}
