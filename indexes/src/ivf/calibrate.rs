//! Measures how far a search of one shard must go.

use super::cluster::{Point, Space};
use super::layout::{Near, Shard};
use super::metric::{Metric, Probe, dot};
use crate::Top;

/// The neighbours that a search is measured by.
pub(super) const NEIGHBOURS: usize = 10;

/// The share of them that it must find. It is above 0.95 by more than the trials can err.
const RECALL: f64 = 0.985;

/// How far a search must go to find that share.
///
/// A list whose border is further than the worst hit so far can have no better one. With many
/// dimensions, even a list whose border is a fraction as far hardly ever has, and the reach is that
/// fraction. So a query that is far from all rows reads more lists than one in a crowd. The inner product
/// has no borders, and its reach is a number of rows.
///
/// Each of `trials` is one of `points` that had no part in finding the centres. Its true neighbours
/// are found among all the others, and `owners` says which lists those are in.
pub(super) fn reach(
    metric: Metric,
    space: &Space,
    shard: &Shard,
    points: &[Point<'_>],
    owners: &[u32],
    trials: &[Point<'_>],
) -> f32 {
    let mut needed: Vec<f32> = Vec::new();
    for ((_, vector), neighbours) in trials.iter().zip(neighbours(metric, space, points, trials)) {
        let Ok(probe) = Probe::new(metric, vector) else { continue };
        let neighbours: Vec<usize> = neighbours.into_best().map(|(_, point)| point).collect();
        let radius =
            neighbours.last().and_then(|last| probe.radius(probe.closeness(points[*last].1)));
        let (mut reaches, mut seen) = (vec![0.0; shard.sizes.len()], 0);
        for Near { list, border } in shard.lists_by_closeness(&probe) {
            reaches[list] = radius.map_or(seen as f32 + 1.0, |radius| (border / radius).max(0.0));
            seen += shard.sizes[list];
        }
        needed.extend(neighbours.iter().map(|point| reaches[owners[*point] as usize]));
    }
    needed.sort_by(f32::total_cmp);
    let reach =
        needed.get((needed.len() as f64 * RECALL) as usize).copied().unwrap_or(f32::INFINITY);
    // Where clusters lie far apart no trial needs a second list, but a query between them does.
    reach.max(1.0 / (space.dimension() as f32).sqrt())
}

/// For each trial, the places in `points` of its nearest.
fn neighbours(
    metric: Metric,
    space: &Space,
    points: &[Point<'_>],
    trials: &[Point<'_>],
) -> Vec<Top<usize>> {
    // A shift of the points alone keeps the order of inner products. Distances need both shifted.
    let (queries, pull) = match metric {
        Metric::InnerProduct => {
            (trials.iter().flat_map(|(_, vector)| *vector).copied().collect(), 0.0)
        }
        Metric::L2 | Metric::Cosine => (space.matrix(trials), 0.5),
    };
    let mut all: Vec<Top<usize>> = trials.iter().map(|_| Top::new(NEIGHBOURS)).collect();
    let mut done = 0;
    // The later a stretch comes, the fewer of its points can still enter.
    while done < points.len() {
        let stretch = &points[done..points.len().min(done + (2 * done).clamp(256, 16 << 10))];
        let entering = space.products(stretch, &queries, |first, own, products| {
            let mut entering = Vec::new();
            for ((point, own), products) in (done + first..)
                .zip(own.chunks(space.dimension()))
                .zip(products.chunks(trials.len()))
            {
                let offset = pull * dot(own, own);
                let closeness = products.iter().map(|product| product - offset).enumerate();
                entering.extend(
                    closeness
                        .filter(|(trial, own)| *own >= all[*trial].least())
                        .map(|(trial, own)| (trial, own, point)),
                );
            }
            entering
        });
        for (trial, closeness, point) in entering
            .into_iter()
            .flatten()
            .filter(|(trial, _, point)| trials[*trial].0 != points[*point].0)
        {
            all[trial].offer(closeness, point);
        }
        done += stretch.len();
    }
    all
}
