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
    list.add("hyper_increase", dcqcn.hyper_increase, rate, "What it adds once both counters are past fast recovery");
    list.add("minimum_rate", dcqcn.minimum_rate, rate, "No cut goes below this");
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
    list.add("packet_time", packet_time, delay, "How long a packet occupies the transmit or the receive pipeline");
    list.add("buffer_rate", buffer_rate, {gigabits_per_second(1), gigabits_per_second(100000)},
             "Copying a packet through the on-chip buffer, each way");
    list.add("atomic_time", atomic_time, delay, "How long an atomic holds up reception, besides reading its operand");
    list.add("atomic_latency", atomic_latency, delay, "Further delay of the answer to an atomic alone");
    list.add("prefetch_time", prefetch_time, {100ns, 1ms},
             "Wire time's worth of packets that is fetched ahead; at least two packets are");
    list.add_size("write_window", write_window, {4 * KiB, 64 * MiB},
                  "Received data that may be on its way to memory before reception stalls");
    list.add_binary_size("translation_span", translation_span, {4 * KiB, GiB},
                         "Memory that one entry of the translation cache covers");
    list.add_binary_size("mtu", mtu, {256, 4096}, "The port's active MTU");
    list.add("ack_request_interval", transport.ack_request_interval, {1, 4096},
             "Packets of a long message between two requests for an ACK");
    list.add_choice("congestion_control", transport.congestion_control, roce::congestion_control_names(),
                    "The algorithm that paces each QP");
    list.add("cnp_interval", transport.cnp_interval, {0ns, 1s}, "Shortest gap between two CNPs for one QP");
    declare_dcqcn(list, transport.dcqcn);
}

} // namespace rnicsim::adapter
