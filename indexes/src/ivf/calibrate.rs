//! Calibrates a shard's *reach*: how far a search must go beyond the nearest list to achieve the target recall.

use super::cluster::{Point, Space};
use super::distance::{Probe, ROUNDING, dot, squared_distance};
use super::layout::{Near, Shard};
use crate::Metric;
use crate::Top;

/// The number of nearest neighbours that recall is measured for.
pub(super) const NEIGHBOURS: usize = 10;

/// The recall that the trial queries must achieve. It exceeds the promised 0.95 by more than their sampling error.
const RECALL: f64 = 0.985;

/// The safety factor for data in which most neighbours are near-duplicates. The trials then give too few independent
/// samples for a quantile, so the reach is the maximum that any trial needed, times this factor.
const FEW_SAMPLES_SLACK: f32 = 1.1;

/// A row is sparse if its squared distance from its centre exceeds the median by this factor.
const SPARSE: f32 = 64.0;

/// Sparse rows get their own trial queries if at least one row in this many is sparse.
const SPARSE_SHARE: usize = 200;

/// Returns up to `limit` rows that lie much further from their centres than the rest, or none if such rows are rare.
///
/// When most rows crowd around one placeholder vector, the sparse rows are the real data, and a uniform sample would
/// miss them.
pub(super) fn sparse_trials<'a>(
    space: &Space,
    centres: &[f32],
    points: &[Point<'a>],
    owners: &[u32],
    limit: usize,
) -> Vec<Point<'a>> {
    // Returns about `count` evenly spaced rows, each as (squared distance from its centre, point).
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

/// Returns the reach that finds a share [`RECALL`] of the true neighbours of `trials`.
///
/// A list cannot improve a result if its border is further away than the worst hit so far. In high dimensions, it
/// rarely does even if its border is only a fraction of that distance away. The reach is that fraction, so a query
/// far from all rows reads more lists than a query in a dense region. The inner product has no borders, and its reach
/// is a number of rows.
///
/// Each trial is one of `points`, preferably one that was not used to train the centres. Its true neighbours are
/// found exhaustively, leaving out its own duplicates. `owners` holds the list of each point.
pub(super) fn reach(
    metric: Metric,
    space: &Space,
    shard: &Shard,
    points: &[Point<'_>],
    owners: &[u32],
    trials: &[Point<'_>],
) -> f32 {
    let mut needed = Vec::<f32>::new();
    let mut among_duplicates = 0;
    let all = neighbours(metric, space, shard, points, trials);
    for ((_, vector), neighbours) in trials.iter().zip(all) {
        let Ok(probe) = Probe::new(metric, vector) else { continue };
        let neighbours: Vec<usize> = neighbours.into_best().map(|(_, point)| point).collect();
        let radius =
            neighbours.last().and_then(|last| probe.radius(probe.closeness(points[*last].1)));
        if let [first, .., middle] = neighbours[..neighbours.len() / 2] {
            let [trial, first, middle] = [*vector, points[first].1, points[middle].1]
                .map(|vector| space.matrix(&[(0, vector)]));
            let are_duplicates =
                64.0 * squared_distance(&first, &middle) < squared_distance(&first, &trial);
            among_duplicates += usize::from(are_duplicates);
        }
        let mut reaches = vec![0.0; shard.sizes.len()];
        let mut seen = 0;
        for Near { list, border } in shard.lists_by_closeness(&probe) {
            reaches[list] = radius.map_or(seen as f32 + 1.0, |radius| (border / radius).max(0.0));
            seen += shard.sizes[list];
        }
        needed.extend(neighbours.iter().map(|point| reaches[owners[*point] as usize]));
    }
    needed.sort_by(f32::total_cmp);
    let reach = match among_duplicates > trials.len() / 2 {
        true => needed.last().map(|max| max * FEW_SAMPLES_SLACK),
        false => needed.get((needed.len() as f64 * RECALL) as usize).copied(),
    };
    let reach = reach.unwrap_or(f32::INFINITY);
    // If clusters lie far apart, no trial needs a second list, but a query between two clusters does.
    reach.max(1.0 / (space.dimension() as f32).sqrt())
}

/// Returns the squared distance within which a row counts as a duplicate of `trial`.
///
/// A real query is seldom a duplicate of a row. A trial that could find its own duplicates would stop in its first
/// list, and make the reach too short.
fn duplicate_distance(space: &Space, shard: &Shard, trial: &[f32]) -> f32 {
    let unshifted: Vec<f32> = trial.iter().zip(&space.origin).map(|(a, b)| a + b).collect();
    let centres = shard.centres.chunks(trial.len());
    let mut distances: Vec<f32> =
        centres.map(|centre| squared_distance(&unshifted, centre)).collect();
    distances.sort_by(f32::total_cmp);
    // The nearest centre may belong to the duplicates alone, so the second nearest counts too.
    (distances[0] / 16.0).max(distances[1] / 256.0)
}

/// Returns the indexes in `points` of each trial's nearest neighbours. The shard must have at least two lists.
fn neighbours(
    metric: Metric,
    space: &Space,
    shard: &Shard,
    points: &[Point<'_>],
    trials: &[Point<'_>],
) -> Vec<Top<usize>> {
    let dimension = space.dimension();
    let placed = space.matrix(trials);
    let duplicate_distances: Vec<f32> =
        placed.chunks(dimension).map(|trial| duplicate_distance(space, shard, trial)).collect();
    // Shifting only the points preserves the order of inner products. For distances, the queries must be shifted too.
    let (queries, norm_weight) = match metric {
        Metric::InnerProduct => {
            (trials.iter().flat_map(|(_, vector)| *vector).copied().collect(), 0.0)
        }
        Metric::L2 | Metric::Cosine => (placed.clone(), 0.5 - ROUNDING),
    };
    let mut all: Vec<Top<usize>> = trials.iter().map(|_| Top::new(NEIGHBOURS)).collect();
    let mut done = 0;
    // Batches grow, because the thresholds rise and ever fewer points pass them.
    while done < points.len() {
        let batch = &points[done..points.len().min(done + (2 * done).clamp(256, 16 << 10))];
        let thresholds: Vec<f32> = (all.iter().zip(queries.chunks(dimension)))
            .map(|(top, query)| top.threshold() + norm_weight * dot(query, query))
            .collect();
        let entering = space.products(batch, &queries, |first, matrix, products| {
            let mut entering = Vec::new();
            for ((point, vector), products) in
                (done + first..).zip(matrix.chunks(dimension)).zip(products.chunks(trials.len()))
            {
                // The products only select candidates, with a margin for rounding. The candidates are then ranked by
                // exact distance.
                let offset = norm_weight * dot(vector, vector);
                for (trial, (product, threshold)) in products.iter().zip(&thresholds).enumerate() {
                    if product - offset < *threshold {
                        continue;
                    }
                    let distance =
                        squared_distance(vector, &placed[trial * dimension..][..dimension]);
                    let closeness =
                        if metric == Metric::InnerProduct { *product } else { -distance / 2.0 };
                    if distance > duplicate_distances[trial] && closeness > all[trial].threshold() {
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
