//! Measures how far a search of one shard must go.

use super::cluster::{Point, Space};
use super::distance::{Probe, ROUNDING, dot, squared_distance};
use super::layout::{Near, Shard};
use crate::Metric;
use crate::Top;

/// The neighbours that a search is measured by.
pub(super) const NEIGHBOURS: usize = 10;

/// The share of them that it must find. It is above 0.95 by more than the trials can err.
const RECALL: f64 = 0.985;

/// Copies of one neighbour count as one sample. With so few samples, the reach is the most that any trial
/// needed, times this.
const FEW_SAMPLES_SLACK: f32 = 1.1;

/// A row is sparse if its squared distance from its centre is over so many times the median one.
const SPARSE: f32 = 64.0;

/// Sparse rows get trials of their own if at least one of so many rows is sparse.
const SPARSE_SHARE: usize = 200;

/// Up to `most` of the rows that lie much further from their centres than the others, if there are enough of them.
///
/// Where most rows crowd around one placeholder, these are the real data, which the usual trials hardly sample.
pub(super) fn sparse_trials<'a>(
    space: &Space,
    centres: &[f32],
    points: &[Point<'a>],
    owners: &[u32],
    limit: usize,
) -> Vec<Point<'a>> {
    // So many rows, spread evenly, each after its squared distance from its centre.
    let measured = |count: usize| {
        points.iter().zip(owners).step_by(points.len().div_ceil(count)).map(|(point, owner)| {
            let centre = &centres[*owner as usize * space.dimension()..][..space.dimension()];
            (squared_distance(&space.matrix(&[*point]), centre), *point)
        })
    };
    let mut distances: Vec<f32> =
        measured(5 * SPARSE_SHARE).map(|(distance, _)| distance).collect();
    distances.sort_by(f32::total_cmp);
    let threshold = SPARSE * distances[distances.len() / 2];
    if distances[distances.len() - 1 - distances.len() / SPARSE_SHARE] <= threshold {
        return Vec::new();
    }
    let sparse = measured(limit * SPARSE_SHARE).filter(|(distance, _)| *distance > threshold);
    let sparse: Vec<Point<'a>> = sparse.map(|(_, point)| point).collect();
    sparse.iter().step_by(sparse.len().div_ceil(limit).max(1)).copied().collect()
}

/// How far a search must go to find that share of neighbours.
///
/// A list whose border is further than the worst hit so far can have no better one. With many
/// dimensions, even a list whose border is a fraction as far hardly ever has, and the reach is that
/// fraction. So a query that is far from all rows reads more lists than one in a crowd. The inner product
/// has no borders, and its reach is a number of rows.
///
/// Each of `trials` is one of `points`, at best one that had no part in finding the centres. Its true neighbours
/// are found among all the others but its copies, and `owners` says which lists those are in.
pub(super) fn reach(
    metric: Metric,
    space: &Space,
    shard: &Shard,
    points: &[Point<'_>],
    owners: &[u32],
    trials: &[Point<'_>],
) -> f32 {
    let (mut needed, mut among_copies) = (Vec::<f32>::new(), 0);
    let all = neighbours(metric, space, shard, points, trials);
    for ((_, vector), neighbours) in trials.iter().zip(all) {
        let Ok(probe) = Probe::new(metric, vector) else { continue };
        let neighbours: Vec<usize> = neighbours.into_best().map(|(_, point)| point).collect();
        let radius =
            neighbours.last().and_then(|last| probe.radius(probe.closeness(points[*last].1)));
        if let [first, .., middle] = neighbours[..neighbours.len() / 2] {
            let [trial, first, middle] = [*vector, points[first].1, points[middle].1]
                .map(|vector| space.matrix(&[(0, vector)]));
            let is_copy =
                64.0 * squared_distance(&first, &middle) < squared_distance(&first, &trial);
            among_copies += usize::from(is_copy);
        }
        let (mut reaches, mut seen) = (vec![0.0; shard.sizes.len()], 0);
        for Near { list, border } in shard.lists_by_closeness(&probe) {
            reaches[list] = radius.map_or(seen as f32 + 1.0, |radius| (border / radius).max(0.0));
            seen += shard.sizes[list];
        }
        needed.extend(neighbours.iter().map(|point| reaches[owners[*point] as usize]));
    }
    needed.sort_by(f32::total_cmp);
    let reach = match among_copies > trials.len() / 2 {
        true => needed.last().map(|limit| limit * FEW_SAMPLES_SLACK),
        false => needed.get((needed.len() as f64 * RECALL) as usize).copied(),
    };
    let reach = reach.unwrap_or(f32::INFINITY);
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
        let batch = &points[done..points.len().min(done + (2 * done).clamp(256, 16 << 10))];
        let thresholds: Vec<f32> = (all.iter().zip(queries.chunks(dimension)))
            .map(|(top, query)| top.threshold() + pull * dot(query, query))
            .collect();
        let entering = space.products(batch, &queries, |first, matrix, products| {
            let mut entering = Vec::new();
            for ((point, vector), products) in
                (done + first..).zip(matrix.chunks(dimension)).zip(products.chunks(trials.len()))
            {
                // Products only pick candidates, with room for their rounding. Differences rank them.
                let offset = pull * dot(vector, vector);
                for (trial, (product, threshold)) in products.iter().zip(&thresholds).enumerate() {
                    if product - offset < *threshold {
                        continue;
                    }
                    let distance =
                        squared_distance(vector, &placed[trial * dimension..][..dimension]);
                    let closeness =
                        if metric == Metric::InnerProduct { *product } else { -distance / 2.0 };
                    if distance > copies[trial] && closeness > all[trial].threshold() {
                        entering.push((trial, closeness, point));
                    }
                }
            }
            entering
        });
        for (trial, closeness, point) in entering.into_iter().flatten() {
            all[trial].offer(closeness, point);
        }
        done += batch.len();
    }
    all
}
