//! The list of cases.

/// Makes a module of tests that run groups of the conformance suite on a [`Store`](super::Store).
///
/// ```text
/// turnlock_testkit::conformance!(redis: OneRedis => locks, processes, servers, records, forgetting);
/// ```
///
/// | Group | For |
/// |---|---|
/// | `locks` | every store |
/// | `processes` | stores that several processes share |
/// | `servers` | stores that have a grace |
/// | `records` | stores whose size can be read, by `Store::records` |
/// | `forgetting` | stores that can lose data, by `Store::forget` |
#[macro_export]
macro_rules! conformance {
    ($name:ident: $store:ty => $($group:ident),+) => {
        mod $name {
            use super::*;

            type Subject = $store;

            $($crate::conformance!(@group Subject, $group);)+
        }
    };
    (@cases $store:ty, $file:ident: $($case:ident)+) => {
        mod $file {
            use super::*;

            $(#[test]
            fn $case() {
                let test = concat!(module_path!(), "::", stringify!($case));
                let case = $crate::conformance::cases::$file::$case;
                if let Err(error) = $crate::conformance::run::<$store, _>(test, case) {
                    panic!("{error:?}");
                }
            })+
        }
    };
    (@group $store:ty, locks) => {
        $crate::conformance!(@cases $store, cancellation:
            a_request_dropped_at_any_point_leaves_nothing
            a_release_dropped_at_any_point_still_releases
            a_cancelled_waiter_does_not_hold_up_those_behind_it
            an_awaited_release_has_freed_the_lock
            a_guard_dropped_in_a_panic_is_released
            a_guard_dropped_outside_its_runtime_is_released
            a_guard_dropped_by_a_runtime_shutdown_is_released
            a_guard_that_outlives_its_runtime_is_released
        );
        $crate::conformance!(@cases $store, cooldown:
            a_job_that_ends_at_once_runs_once_on_ten_hosts
            a_cooldown_outlives_its_client_and_the_lease
            a_waiter_enters_when_the_cooldown_ends
            an_attempt_that_lost_starts_no_cooldown
        );
        $crate::conformance!(@cases $store, errors:
            a_timeout_names_the_lock_and_leaves_no_trace
            no_call_hangs_on_a_silent_store
            a_client_works_again_after_an_outage
            a_waiter_rides_out_an_outage_longer_than_its_lease
            a_first_connection_is_retried
            a_first_connection_is_given_up_after_five_seconds
        );
        $crate::conformance!(@cases $store, exclusion:
            contending_guards_never_overlap
            a_storm_of_faults_breaks_no_promise
            a_lock_is_not_reentrant
            tokens_rise_from_one_client_to_its_successor
            similar_names_are_separate_locks
            namespaces_are_separate
            twenty_clients_start_at_once_on_an_empty_store
        );
        $crate::conformance!(@cases $store, input:
            a_bad_name_is_refused
            a_bad_option_is_refused
            an_empty_or_oversized_set_is_refused
            the_largest_input_works
        );
        $crate::conformance!(@cases $store, inspection:
            a_listing_shows_holders_and_waiters
            a_listing_shows_every_reader_and_permit
            a_prefix_is_plain_text
            a_dead_holder_is_not_listed
            a_watch_follows_the_leader
            a_watch_goes_on_after_an_outage
            a_revoked_holder_is_told_and_hands_over_by_dropping
            a_revoked_holder_that_clings_on_lasts_one_lease
            a_revoke_takes_every_reader_and_spares_waiters
            a_check_tells_a_working_store_from_one_that_is_down
        );
        $crate::conformance!(@cases $store, lifecycle:
            run_holds_the_lock_for_its_closure
            run_is_cancelled_on_loss
            close_refuses_new_requests_and_keeps_live_guards
            close_flushes_releases_and_ends_waits
        );
        $crate::conformance!(@cases $store, limited:
            exactly_the_limit_may_enter
            contention_never_passes_the_limit_and_starves_nobody
            an_exclusive_lock_conflicts_with_every_permit
            conflicting_limits_are_refused_while_both_are_live
            a_dead_holders_permit_comes_back
        );
        $crate::conformance!(@cases $store, lock_all:
            every_name_is_held_until_the_release
            a_timeout_leaves_none_held
            opposite_orders_do_not_deadlock
            shared_sets_overlap
            losing_one_name_loses_the_set
            a_name_lost_while_waiting_for_another_is_not_handed_out
            a_thousand_names_are_taken_together
        );
        $crate::conformance!(@cases $store, loss:
            a_cut_off_holder_learns_before_the_next_enters
            loss_is_final_even_if_nobody_else_came
            a_reply_later_than_the_lease_grants_nothing
            a_wake_up_later_than_the_lease_grants_nothing
            a_lease_of_its_own_bounds_a_request
        );
        $crate::conformance!(@cases $store, order:
            waiters_are_served_in_the_order_they_came
            a_waiter_is_overtaken_by_one_turn_at_most
            a_tight_loop_starves_nobody
        );
        $crate::conformance!(@cases $store, progress:
            a_dead_holder_and_fifty_dead_waiters_cost_one_lease
            a_lost_wake_up_costs_a_second
            one_of_simultaneous_try_locks_wins
            a_claim_whose_reply_was_lost_does_not_wait_behind_itself
            a_thousand_waiters_reconnect_with_back_off_and_jitter
        );
        $crate::conformance!(@cases $store, renewal:
            a_guard_outlasts_its_lease
            a_waiter_outlasts_its_lease
            a_blocked_runtime_costs_no_lock
            a_short_partition_costs_no_lock
            a_short_refusal_costs_no_lock
            a_connection_gone_silent_costs_no_lock
        );
        $crate::conformance!(@cases $store, shared:
            readers_overlap_and_exclude_a_writer
            later_readers_queue_behind_a_waiting_writer
            readers_and_writers_all_get_their_turns
            a_dead_reader_gives_way_to_a_writer
        );
    };
    (@group $store:ty, processes) => {
        $crate::conformance!(@cases $store, processes:
            processes_take_turns
            a_stopped_holder_wakes_to_find_its_lock_lost
            a_killed_holder_is_replaced_within_a_lease
            fifty_killed_waiters_cost_one_lease
            returning_from_main_flushes_releases
            calling_exit_flushes_releases
            a_clients_clock_may_step_forward
            a_clients_clock_may_step_back
        );
    };
    (@group $store:ty, servers) => {
        $crate::conformance!(@cases $store, servers:
            a_first_use_waits_a_grace_and_says_so
            a_client_may_decline_to_wait_for_the_grace
            a_lease_above_the_grace_is_refused
            another_grace_is_refused_until_the_store_has_been_quiet
        );
    };
    (@group $store:ty, records) => {
        $crate::conformance!(@cases $store, records:
            names_that_came_and_went_leave_nothing_in_the_store
        );
    };
    (@group $store:ty, forgetting) => {
        $crate::conformance!(@cases $store, forgetting:
            nobody_joins_a_forgotten_holder
            a_holder_keeps_its_lock
            contention_goes_on_with_rising_tokens
            forgetting_in_a_storm_of_faults_breaks_no_promise
            a_grace_is_reported_as_recovering
            a_longer_grace_that_came_first_leaves_tokens_rising
        );
    };
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn every_case_is_listed() {
        let listed: Vec<_> = include_str!("suite.rs").split_whitespace().collect();
        for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/conformance/cases")).unwrap() {
            let source = fs::read_to_string(file.unwrap().path()).unwrap();
            for signature in source.lines().filter_map(|line| line.strip_prefix("pub async fn ")) {
                let (case, _) = signature.split_once('(').unwrap();
                assert!(listed.contains(&case), "{case} never runs: add it to `conformance!`");
            }
        }
    }
}
