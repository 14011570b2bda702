//! Deletes a cluster that has neither a state nor a copy. The delete is the ordinary one; this finds
//! out from AWS what that takes from the state.

use std::collections::BTreeSet;

use super::{Survey, named};
use crate::aws;
use crate::cluster::pins::Pins;
use crate::error::{Context, Error, Result};
use crate::ops::delete::{self, Options};
use crate::ops::{Lock, Session, cloud, interruptible, locked_if};
use crate::plan::without_spec;
use crate::resources::{Cloud, Inventory, Kind, Lookup};
use crate::spec::Manifest;
use crate::store::{Remains, State};

pub async fn run(survey: &Survey, name: &str, id: Option<&str>, options: &Options) -> Result<()> {
    if options.yes {
        survey.store.remove_orphaned_lock(name).await?;
    }
    let known = find(survey, name, id).await?;
    let mut state = State::with_id(name, &known.id)?;
    state.pins = known.pins.clone();
    let manifest = Manifest::unknown(name, &survey.region)?;
    let mut session = Session::new(survey.store.clone(), state, manifest, &survey.config).await;

    let work = async |session: &mut Session, lock: Option<&Lock>| {
        let remains = interruptible(lock, examine(survey, session, &known)).await?;
        session.state.pins = remains.pins.clone();
        session.manifest.cluster.network_id = remains.borrowed_vpc.clone();
        Box::pin(delete::teardown(session, options, lock, Some(&remains))).await?;
        match lock {
            Some(lock) => (lock.interruptible(session.store.remove_remains(&remains))).await,
            None => Ok(()),
        }
    };
    locked_if(options.yes, &mut session, "delete cluster", work).await?;
    if options.yes {
        delete::forget_credentials(&session);
    }
    Ok(())
}

/// The cluster that is meant, as an unfinished delete knew it, or else as the region shows it.
async fn find(survey: &Survey, name: &str, asked: Option<&str>) -> Result<Remains> {
    let (account, region) = (Some(survey.account.clone()), Some(survey.region.clone()));
    let mut begun = survey.store.remains(name).await?;
    begun.retain(|it| it.pins.account == account && it.pins.region == region);
    let ids = survey.named(name).map(|it| it.id.clone());
    let ids = ids.chain(begun.iter().map(|it| it.id.clone())).collect();
    let id = survey.choose(name, ids, asked)?;
    refuse_if_stored(survey, name, &id).await?;
    if let Some(begun) = begun.into_iter().find(|it| it.id == id) {
        return Ok(begun);
    }
    let cluster = (survey.named(name).find(|it| it.id == id)).context("no cluster was chosen")?;
    if !cluster.has_etcd_volume && asked.is_none() {
        return Err(Error::new(format!("cluster {name} has no etcd volume, so what is left may be what an earlier delete kept on purpose"))
            .hint(format!("see it with `kedger delete cluster {name} --external --region {} --id {id}`", survey.region))
            .hint("on whatever must stay, set the cluster's tag to `shared`"));
    }
    let pins = Pins {
        account,
        region,
        node_store: Some(survey.node_store(cluster).await?),
        ..Pins::default()
    };
    Ok(Remains {
        name: name.to_owned(),
        id,
        pins,
        ..Remains::default()
    })
}

async fn refuse_if_stored(survey: &Survey, name: &str, id: &str) -> Result<()> {
    match survey.store.find(name).await? {
        None => Ok(()),
        Some(other) if other.id != id => Err(survey.name_is_taken(name, &other.id)),
        Some(_) => Err(Error::new(format!(
            "cluster {name} has a state in {}",
            survey.store.location
        ))
        .hint("leave --external out: the state knows more than the tags do")),
    }
}

/// Adds what AWS tells to what is known. Refuses if something better than tags is left.
async fn examine(survey: &Survey, session: &Session, known: &Remains) -> Result<Remains> {
    let Remains { name, id, .. } = known;
    refuse_if_stored(survey, name, id).await?;
    let (store, _) = session.node_store()?;
    if let Some(copy) = survey.copy_in(store).read(name, id).await? {
        return Err(Error::new(format!("cluster {name} has a copy of its state, which was kept in {}", copy.home))
            .hint(format!("run `kedger recover cluster {name} --region {} --yes`, and then delete it without --external", survey.region)));
    }
    let cloud = Cloud {
        is_teardown: true,
        ..cloud::open(session, store)
    };
    let (live, keys) = aws::read_whole(async || {
        let reader = cloud::reader(session, &cloud);
        let listed = Inventory::read(&reader, Kind::found_by(&[Lookup::Listed]));
        futures::try_join!(Box::pin(listed), Box::pin(named::keys(&reader)))
    })
    .await?;
    without_spec::refuse_if_protected(name, &survey.region, &live)?;

    let mut remains = known.clone();
    let claims = keys.iter().map(|key| (key.id(), BTreeSet::new()));
    remains.pins.claims.extend(claims);
    remains.borrowed.extend(without_spec::borrowed(&live));
    let vpc = without_spec::vpc_among(&remains.borrowed);
    remains.borrowed_vpc = known.borrowed_vpc.clone().or(vpc);
    Ok(remains)
}
