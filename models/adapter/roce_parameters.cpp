#include <rnicsim/adapter/roce_parameters.hpp>

namespace rnicsim::adapter {
namespace {

void declare_dcqcn(ParameterList& list, roce::DcqcnSettings& dcqcn) {
    const Range<Duration> period{100ns, 1s};
    const Range<BitRate> rate{gigabits_per_second(0.001), gigabits_per_second(400)};
    list.enter("dcqcn");
    list.add("gain", dcqcn.gain, {0.0001, 1}, "g: the weight of one period in alpha, the estimate of congestion");
    list.add("initial_alpha", dcqcn.initial_alpha, {0, 1}, "Alpha at a flow's first CNP");
    list.add("alpha_period", dcqcn.alpha_period, period, "Alpha decays once in each period without a CNP");
    list.add("increase_period", dcqcn.increase_period, period, "Time without a CNP that earns a step up");
    list.add_size("increase_bytes", dcqcn.increase_bytes, {KiB, 4 * GiB}, "Bytes without a CNP that earn a step up");
    list.add("fast_recovery_steps", dcqcn.fast_recovery_steps, {0, 64}, "Steps that only halve the gap to the target");
    list.add("additive_increase", dcqcn.additive_increase, rate, "What a later step adds to the target rate");
    list.add("hyper_increase", dcqcn.hyper_increase, rate,
             "What a step adds to the target rate once both counters are past fast recovery");
    list.add("minimum_rate", dcqcn.minimum_rate, rate, "No cut goes below this");
    list.add("clamp_tgt_rate", dcqcn.clamp_tgt_rate,
             "Every cut sets the target to the current rate; off, only the first after an increase does");
    list.add("rate_reduce_monitor_period", dcqcn.rate_reduce_monitor_period, {0ns, 1s},
             "Shortest gap between two cuts; CNPs within it bring one cut at its end");
    list.leave();
}

void declare_swift(ParameterList& list, roce::SwiftSettings& swift) {
    const Range<double> packets{0.0001, 100000};
    list.enter("swift");
    list.add("base_target", swift.base_target, {100ns, 1s},
             "The round trip to keep to, beyond that of the longest idle route");
    list.add("flow_scaling_range", swift.flow_scaling_range, {0ns, 1s},
             "The most that a small window adds to base_target");
    list.add("flow_scaling_min_window", swift.flow_scaling_min_window, {0.0001, 1},
             "The window, in packets, that adds all of flow_scaling_range");
    list.add("flow_scaling_max_window", swift.flow_scaling_max_window, {2, 100000},
             "The window, in packets, that adds none of flow_scaling_range");
    list.add("additive_increase", swift.additive_increase, packets, "Packets gained in a round trip below the target");
    list.add("beta", swift.beta, {0.01, 1}, "The cut, as a share of the excess over the measured round trip");
    list.add("max_decrease", swift.max_decrease, {0.01, 0.99}, "The largest cut in a round trip, and that for a loss");
    list.add("min_window", swift.min_window, packets, "Packets that no cut goes below");
    list.leave();
}

void declare_hpcc(ParameterList& list, roce::HpccSettings& hpcc) {
    list.enter("hpcc");
    list.add("base_round_trip", hpcc.base_round_trip, {100ns, 5ms},
             "T: the window is the rate times this, and switches measure over it, at the least");
    list.add("target_load", hpcc.target_load, {0.1, 1}, "Eta: the load to keep on the busiest link");
    list.add("max_stage", hpcc.max_stage, {0, 64}, "Additive steps below the target before a multiplicative one");
    list.add("additive_increase", hpcc.additive_increase, {0.000001, 1},
             "One additive step, as a share of the line rate");
    list.leave();
}

void declare_selective(ParameterList& list, roce::SelectiveSettings& selective) {
    const Range<Duration> timeout{1us, 1s};
    list.enter("selective");
    list.add_size("max_in_flight", selective.max_in_flight, {256, 4 * GiB},
                  "BDP-FC: a QP's bytes that may be under way; auto fills the longest route");
    list.add("bitmap", selective.bitmap, {1, 65536}, "Packets from the oldest missing one on that a QP keeps track of");
    list.add_size("ordered_bytes", selective.ordered_bytes, {0, 4 * KiB},
                  "The end of each WRITE that is held back until all before it is in memory");
    list.add("reorder_time", selective.reorder_time, {0ns, 1s},
             "How much later than those that overtook it a packet may be before it counts as lost");
    list.add("reorder_factor", selective.reorder_factor, {0, 100},
             "The recent queueing delay times this is added to reorder_time and to both time-outs");
    list.add("low_timeout", selective.low_timeout, timeout,
             "Silence after which the oldest packet is resent, with at most low_timeout_packets in flight");
    list.add("high_timeout", selective.high_timeout, timeout,
             "Silence after which the oldest packet is resent, with more packets in flight");
    list.add("low_timeout_packets", selective.low_timeout_packets, {0, 65536},
             "Most packets in flight for which low_timeout applies");
    list.leave();
}

void declare_ack_timer(ParameterList& list, roce::AckTimerSettings& timer) {
    list.add("min_ack_timeout", timer.floor, {0, 31},
             "The firmware's floor: a QP's timeout attribute counts as at least this; 0 for no floor");
    list.enter("ack_timer");
    list.add("coarse", timer.coarse,
             "The ACK timer ticks once per time-out, so the first wait lasts one to two time-outs");
    list.add("early_retry", timer.early_retry, {0ns, 1s},
             "Go-back-N sends again after this much silence, then twice that, using no retry; 0 for never");
    list.add("floor_backoff", timer.floor_backoff, {1, 4},
             "With min_ack_timeout set: how many time-outs each wait after the first lasts");
    list.add("floor_counts_first_try", timer.floor_counts_first_try,
             "With min_ack_timeout set: a QP fails at its retry_cnt-th time-out, not at the next");
    list.leave();
}

} // namespace

void RoceParameters::declare(ParameterList& list) {
    const Range<Duration> delay{0ns, 100us};
    list.add("transmit_latency", transmit_latency, delay, "From a packet's payload being on chip to the MAC");
    list.add("receive_latency", receive_latency, delay, "From the MAC to the transport's checks");
    list.add("gather_latency", gather_latency, delay, "Further delay of a packet whose data was read from memory");
    list.add("response_latency", response_latency, delay, "Further delay of the answer to a READ or an atomic");
    list.add("message_gap", message_gap, delay, "The wire stays idle this long after a message that has data");
    list.add("read_gap", read_gap, delay, "Added to message_gap after a READ response");
    list.add("gap_per_qp", gap_per_qp,
             "message_gap and read_gap hold up only the message's QP, and other QPs may use the wire");
    list.add("receive_time", receive_time, delay, "How long a message holds up reception to take a receive request");
    list.add("cut_through", cut_through, "A packet starts to leave while its payload is still coming from memory");
    list.add("gather_packets", gather_packets, {1, 1024},
             "Packets of a message that are gathered on chip, and then leave together");
    list.add("packet_time", packet_time, delay, "How long a packet occupies the transmit or the receive pipeline");
    list.add("buffer_rate", buffer_rate, {gigabits_per_second(1), gigabits_per_second(100000)},
             "Copying a packet through the on-chip buffer, each way");
    list.add("atomic_time", atomic_time, delay, "How long an atomic holds up reception, besides reading its operand");
    list.add("atomic_latency", atomic_latency, delay, "Further delay of the answer to an atomic alone");
    list.add("prefetch_time", prefetch_time, {100ns, 1ms},
             "Wire time's worth of packets that is fetched ahead; at least twice gather_packets are");
    list.add_size("write_window", write_window, {4 * KiB, 64 * MiB},
                  "Received data that may be on its way to memory before reception stalls");
    list.add_binary_size("translation_span", translation_span, {4 * KiB, GiB},
                         "Memory that one entry of the translation cache covers");
    list.add_binary_size("mtu", mtu, {256, 4096}, "The port's active MTU");
    list.add("ack_request_interval", transport.ack_request_interval, {1, 4096},
             "Packets of a long message between two requests for an ACK");
    declare_ack_timer(list, transport.ack_timer);
    list.add_choice("congestion_control", transport.congestion_control, roce::congestion_control_names(),
                    "The algorithm that paces each QP");
    list.add("cnp_interval", transport.cnp_interval, {0ns, 1s}, "Shortest gap between two CNPs for one QP");
    list.add("deferred_cnp", transport.deferred_cnp, "ECN marks within cnp_interval get one CNP when it ends");
    declare_dcqcn(list, transport.dcqcn);
    declare_swift(list, transport.swift);
    declare_hpcc(list, transport.hpcc);
    list.add_choice("recovery", transport.recovery, roce::recovery_names(),
                    "How reliable QPs repair loss; both ends must agree");
    declare_selective(list, transport.selective);
}

} // namespace rnicsim::adapter
