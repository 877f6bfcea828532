//! Divides what a kernel's ops leave of its time among its launch, its loads and its stores.

use hloprof_model::{Access, Contrast, Parts, ProbedAccess};

use super::cost::{Figure, Measurement};

/// An array that is measured with others may cost this much more or less than its bytes suggest.
const DIVISION_ERROR: f64 = 0.5;

#[derive(Clone, Debug)]
pub(crate) struct AccessCost {
    pub kind: Access,
    pub position: usize,
    pub own: Figure,
    pub marginal: Option<Figure>,
}

#[derive(Clone, Debug)]
pub(crate) struct PartsCost {
    pub launch: Figure,
    pub traffic: Vec<AccessCost>,
    /// See [`Parts::core`].
    pub core: Option<(usize, Figure)>,
    /// The fraction of the loads' figures that there was room for.
    pub of_loads: f64,
}

/// After the launch, the parts claim `room_us` in turn: the stores, the loads and the core op. Those of a kind
/// that want more than is left are cut in proportion. None is ever raised.
pub(super) fn divide(measurement: &Measurement, parts: &Parts, room_us: f64) -> Option<PartsCost> {
    let launch =
        measurement.warm(&parts.launch)?.within(measurement.time.us).widened(measurement.runs.stamp_error_us);
    let mut room_us = (room_us - launch.us).max(0.0);
    let mut grant = |figures: Vec<&mut Figure>| {
        let wanted: f64 = figures.iter().map(|figure| figure.us).sum();
        let granted = if wanted > room_us { room_us / wanted } else { 1.0 };
        room_us = (room_us - wanted).max(0.0);
        for figure in figures {
            let us = figure.us * granted;
            *figure =
                Figure { us, ..*figure }.widened((figure.us - us) / 2.0).widened(us * measurement.mismatch());
        }
        granted
    };
    // A copy that should have been faster, and was slower, shows how far off it may be.
    let of = |contrast: &Contrast| {
        measurement.of(contrast).map(|it| it.widened(it.us.min(0.0)).within(f64::INFINITY))
    };
    let access = |it: &ProbedAccess| {
        let all = of(&it.cost)?;
        let unsure = DIVISION_ERROR * all.us * it.fraction.min(1.0 - it.fraction);
        let own = Figure { us: all.us * it.fraction, ..all }.widened(unsure);
        let marginal = it.saving.as_ref().and_then(of).map(|saving| saving.within(measurement.time.us));
        Some(AccessCost { kind: it.kind, position: it.position, own, marginal })
    };
    let mut traffic = parts.traffic.iter().map(access).collect::<Option<Vec<_>>>()?;
    let mut core = parts.core.as_ref().and_then(|(op, contrast)| Some((*op, of(contrast)?)));

    let (stores, loads): (Vec<_>, Vec<_>) = traffic.iter_mut().partition(|it| it.kind == Access::Store);
    grant(stores.into_iter().map(|it| &mut it.own).collect());
    let of_loads = grant(loads.into_iter().map(|it| &mut it.own).collect());
    grant(core.iter_mut().map(|it| &mut it.1).collect());
    Some(PartsCost { launch, traffic, core, of_loads })
}
