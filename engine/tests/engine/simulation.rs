//! The simulation. `HISTORIES` and `FIRST_SEED` in the environment select a longer run.

use fragmenta_testkit::{
    DatabaseHistory, History, TransactionCounts, TransactionHistory, seeded, strategies,
};

const STEPS: usize = 30;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn every_history_of_one_table_agrees_with_the_model() {
    for_seeds(48, |seed| History::new(seed, STEPS).check());
}

#[test]
fn every_history_of_several_tables_agrees_with_the_model() {
    for_seeds(64, |seed| DatabaseHistory::new(seed, STEPS).check());
}

#[test]
fn every_transaction_history_is_isolated_and_atomic() {
    let histories = for_seeds(64, |seed| TransactionHistory::new(seed, STEPS).check());
    let count = histories.len() as u64;
    let total: TransactionCounts = histories.into_iter().sum();
    println!("{count} histories: {total:?}");
    // A run of a few histories only repeats a failure.
    if count >= 50 {
        assert!(total.committed >= 2 * count && total.rebased >= count / 2, "{total:?}");
        assert!(total.conflicted >= count / 2 && total.interrupted >= count / 10, "{total:?}");
    }
}

#[test]
fn histories_that_lose_a_vacuums_commit_or_kill_the_backup_of_a_tag_agree_with_the_model() {
    let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for seed in [1039, 1429, 1747, 2065, 17217, 51197, 57949, 63405, 58783, 60335, 69467] {
        alone.install(|| DatabaseHistory::new(seed, STEPS).check());
    }
}

#[test]
fn transaction_histories_that_drop_a_table_or_a_key_beside_its_user_are_isolated() {
    let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for seed in [235, 492, 1071, 30763, 69245, 95645] {
        alone.install(|| TransactionHistory::new(seed, STEPS).check());
    }
}

fn for_seeds<T: Send>(count: u64, check: fn(u64) -> T) -> Vec<T> {
    let (first, count) = (setting("FIRST_SEED", 0), setting("HISTORIES", count));
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..threads).map(|thread| {
            let seeds = (first..first + count).skip(thread).step_by(threads);
            // On one thread, a history makes its requests in the same order every time.
            let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
            scope.spawn(move || alone.install(|| Vec::from_iter(seeds.map(check))))
        }));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}

proptest::proptest! {
    #![proptest_config(seeded(3))]

    #[test]
    fn long_histories_that_pass_checkpoints_agree_with_the_model(history in strategies::history(400)) {
        history.check();
    }
}
