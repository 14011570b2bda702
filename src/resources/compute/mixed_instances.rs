//! An auto scaling group's mixed instances policy.

use aws_sdk_autoscaling::types::{
    self as asg, InstancesDistribution, LaunchTemplateOverrides, MemoryMiBRequest, VCpuCountRequest,
};

use super::launch_template::price;
use crate::aws;
use crate::resources::Fields;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Requirements {
    pub cpus: (i32, Option<i32>),
    pub memory_mib: (i32, Option<i32>),
    pub excluded: Vec<String>,
}

impl Requirements {
    fn to_aws(&self) -> LaunchTemplateOverrides {
        let cpus = VCpuCountRequest::builder().min(self.cpus.0);
        let memory = MemoryMiBRequest::builder().min(self.memory_mib.0);
        let excluded = Some(self.excluded.clone()).filter(|types| !types.is_empty());
        let asked = asg::InstanceRequirements::builder()
            .v_cpu_count(cpus.set_max(self.cpus.1).build())
            .memory_mib(memory.set_max(self.memory_mib.1).build())
            .set_excluded_instance_types(excluded);
        LaunchTemplateOverrides::builder()
            .instance_requirements(asked.build())
            .build()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Mixed {
    /// In order of priority.
    pub instance_types: Vec<String>,
    pub requirements: Option<Requirements>,
    pub on_demand_strategy: String,
    pub on_demand_base: i32,
    pub on_demand_above_base: i32,
    pub spot_strategy: String,
    pub spot_pools: Option<i32>,
    pub max_price: Option<String>,
}

impl Mixed {
    pub fn from_aws(policy: &asg::MixedInstancesPolicy) -> Self {
        let overrides = policy
            .launch_template()
            .map(|template| template.overrides())
            .unwrap_or_default();
        let share = policy
            .instances_distribution
            .clone()
            .unwrap_or_else(|| InstancesDistribution::builder().build());
        let requirements = |asked: &asg::InstanceRequirements| Requirements {
            cpus: asked
                .v_cpu_count()
                .map(|cpus| (cpus.min().unwrap_or_default(), cpus.max()))
                .unwrap_or_default(),
            memory_mib: asked
                .memory_mib()
                .map(|memory| (memory.min().unwrap_or_default(), memory.max()))
                .unwrap_or_default(),
            excluded: asked.excluded_instance_types().to_vec(),
        };
        Self {
            instance_types: overrides
                .iter()
                .filter_map(|it| it.instance_type.clone())
                .collect(),
            requirements: overrides
                .iter()
                .find_map(LaunchTemplateOverrides::instance_requirements)
                .map(requirements),
            on_demand_strategy: aws::string(share.on_demand_allocation_strategy()),
            on_demand_base: share.on_demand_base_capacity().unwrap_or(0),
            on_demand_above_base: share
                .on_demand_percentage_above_base_capacity()
                .unwrap_or(100),
            spot_strategy: aws::string(share.spot_allocation_strategy()),
            spot_pools: share.spot_instance_pools(),
            max_price: aws::non_empty(share.spot_max_price()).as_deref().map(price),
        }
    }

    pub fn to_aws(&self, template: asg::LaunchTemplateSpecification) -> asg::MixedInstancesPolicy {
        let listed = self.instance_types.iter().map(|kind| {
            LaunchTemplateOverrides::builder()
                .instance_type(kind)
                .build()
        });
        let by_size = self.requirements.iter().map(Requirements::to_aws);
        let share = InstancesDistribution::builder()
            .on_demand_allocation_strategy(&self.on_demand_strategy)
            .on_demand_base_capacity(self.on_demand_base)
            .on_demand_percentage_above_base_capacity(self.on_demand_above_base)
            .spot_allocation_strategy(&self.spot_strategy)
            .set_spot_instance_pools(self.spot_pools)
            // Only an empty price takes a cap away.
            .spot_max_price(self.max_price.clone().unwrap_or_default());
        let template = asg::LaunchTemplate::builder()
            .launch_template_specification(template)
            .set_overrides(Some(listed.chain(by_size).collect()));
        asg::MixedInstancesPolicy::builder()
            .launch_template(template.build())
            .instances_distribution(share.build())
            .build()
    }

    /// Unset fields stand for no policy, so that removing one shows what goes.
    pub fn fields(policy: Option<&Self>, fields: &mut Fields) {
        let range = |(min, max): (i32, Option<i32>)| {
            max.map_or_else(|| format!("{min} or more"), |max| format!("{min} to {max}"))
        };
        let requirements = policy.and_then(|policy| policy.requirements.as_ref());
        let mut excluded = Vec::from_iter(requirements.iter().flat_map(|it| &it.excluded));
        excluded.sort();
        let types = policy.iter().flat_map(|it| &it.instance_types);
        let on_demand_strategy = policy.map(|it| &it.on_demand_strategy);
        let above_base = policy.map(|it| it.on_demand_above_base);
        let by_price = policy.filter(|it| it.spot_strategy == "lowest-price");
        let pools = by_price.map(|it| it.spot_pools.unwrap_or(Self::DEFAULT_POOLS));
        fields
            .list("instanceTypes", types)
            .optional("cpus", requirements.map(|it| range(it.cpus)))
            .optional("memoryMiB", requirements.map(|it| range(it.memory_mib)))
            .list("excludedInstanceTypes", excluded)
            .optional("onDemandAllocationStrategy", on_demand_strategy)
            .optional("onDemandBase", policy.map(|it| it.on_demand_base))
            .optional("onDemandAboveBase", above_base)
            .optional("spotAllocationStrategy", policy.map(|it| &it.spot_strategy))
            .optional("spotInstancePools", pools)
            .optional("maxPrice", policy.and_then(|it| it.max_price.as_ref()));
    }

    pub const DEFAULT_POOLS: i32 = 2;
}
