//! Measures how far a search of one shard must go.

use super::cluster::{Point, Space};
use super::layout::{Near, Shard};
use super::metric::{Metric, Probe, ROUNDING, dot, squared_distance};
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
/// are found among all the others but its copies, and `owners` says which lists those are in.
pub(super) fn reach(
    metric: Metric,
    space: &Space,
    shard: &Shard,
    points: &[Point<'_>],
    owners: &[u32],
    trials: &[Point<'_>],
) -> f32 {
    let mut needed: Vec<f32> = Vec::new();
    let all = neighbours(metric, space, shard, points, trials);
    for ((_, vector), neighbours) in trials.iter().zip(all) {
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

/// The squared distance within which a row counts as a copy of `trial`.
///
/// A query is seldom a copy of a row. A trial that could find its own copies would stop in its first list, and
/// make the reach too short for real queries.
fn copy_distance(space: &Space, shard: &Shard, trial: &[f32]) -> f32 {
    let unshifted: Vec<f32> = trial.iter().zip(&space.origin).map(|(a, b)| a + b).collect();
    let centres = shard.centres.chunks(trial.len());
    let mut distances: Vec<f32> =
        centres.map(|centre| squared_distance(&unshifted, centre)).collect();
    distances.sort_by(f32::total_cmp);
    // The nearest centre may be that of the copies alone.
    (distances[0] / 16.0).max(distances[1] / 256.0)
}

/// For each trial, the places in `points` of its nearest. The shard has at least two lists.
fn neighbours(
    metric: Metric,
    space: &Space,
    shard: &Shard,
    points: &[Point<'_>],
    trials: &[Point<'_>],
) -> Vec<Top<usize>> {
    let (dimension, placed) = (space.dimension(), space.matrix(trials));
    let copies: Vec<f32> =
        placed.chunks(dimension).map(|trial| copy_distance(space, shard, trial)).collect();
    // A shift of the points alone keeps the order of inner products. Distances need both shifted.
    let (queries, pull) = match metric {
        Metric::InnerProduct => {
            (trials.iter().flat_map(|(_, vector)| *vector).copied().collect(), 0.0)
        }
        Metric::L2 | Metric::Cosine => (placed.clone(), 0.5 - ROUNDING),
    };
    let mut all: Vec<Top<usize>> = trials.iter().map(|_| Top::new(NEIGHBOURS)).collect();
    let mut done = 0;
    // The later a stretch comes, the fewer of its points can still enter.
    while done < points.len() {
        let stretch = &points[done..points.len().min(done + (2 * done).clamp(256, 16 << 10))];
        let bars: Vec<f32> = (all.iter().zip(queries.chunks(dimension)))
            .map(|(top, query)| top.least() + pull * dot(query, query))
            .collect();
        let entering = space.products(stretch, &queries, |first, matrix, products| {
            let mut entering = Vec::new();
            for ((point, vector), products) in
                (done + first..).zip(matrix.chunks(dimension)).zip(products.chunks(trials.len()))
            {
                // Products only pick candidates, with room for their rounding. Differences rank them.
                let offset = pull * dot(vector, vector);
                for trial in (0..trials.len()).filter(|at| products[*at] - offset >= bars[*at]) {
                    let distance =
                        squared_distance(vector, &placed[trial * dimension..][..dimension]);
                    let closeness = if metric == Metric::InnerProduct {
                        products[trial]
                    } else {
                        -distance / 2.0
                    };
                    if distance > copies[trial] && closeness > all[trial].least() {
                        entering.push((trial, closeness, point));
                    }
                }
            }
            entering
        });
        for (trial, closeness, point) in entering.into_iter().flatten() {
            all[trial].offer(closeness, point);
        }
        done += stretch.len();
    }
    all
}
