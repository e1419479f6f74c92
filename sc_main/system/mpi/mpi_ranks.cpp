#include "../split/ranks.hpp"

#include <mpi.h>

#include <algorithm>
#include <cstdlib>

namespace rnicsim::split {
namespace {

/// A message travels in pieces of this size, and ends with a shorter one. So a piece can be received before its
/// length is known, and no piece is so long that the library first asks the receiver whether it may send.
constexpr std::size_t piece_bytes = 32'000;

class MpiRanks final : public Ranks {
public:
    MpiRanks() {
        // Open MPI's own limit for shared memory is less than one frame.
        setenv("OMPI_MCA_btl_vader_eager_limit", "32768", 0);
        MPI_Init(nullptr, nullptr);
        MPI_Comm_rank(MPI_COMM_WORLD, &own_);
        MPI_Comm_size(MPI_COMM_WORLD, &count_);
    }
    ~MpiRanks() override { MPI_Finalize(); }

    std::size_t own() const override { return own_; }
    std::size_t count() const override { return count_; }

    void exchange(std::span<const Message> out, std::span<Message> in) override {
        sends_.clear();
        for (int step = 1; step < count_; ++step) send(out[(own_ + step) % count_], (own_ + step) % count_);
        for (int step = count_ - 1; step > 0; --step) receive(in[(own_ + step) % count_], (own_ + step) % count_);
        MPI_Waitall(static_cast<int>(sends_.size()), sends_.data(), MPI_STATUSES_IGNORE);
    }

private:
    void send(const Message& message, int rank) {
        for (std::size_t sent = 0; sent <= message.size(); sent += piece_bytes) {
            const auto size = static_cast<int>(std::min(piece_bytes, message.size() - sent));
            MPI_Isend(message.data() + sent, size, MPI_BYTE, rank, 0, MPI_COMM_WORLD, &sends_.emplace_back());
        }
    }

    void receive(Message& message, int rank) {
        message.clear();
        for (int size = piece_bytes; size == piece_bytes;) {
            MPI_Status status;
            MPI_Recv(piece_.data(), piece_bytes, MPI_BYTE, rank, 0, MPI_COMM_WORLD, &status);
            MPI_Get_count(&status, MPI_BYTE, &size);
            message.insert(message.end(), piece_.begin(), piece_.begin() + size);
        }
    }

    int own_ = 0;
    int count_ = 0;
    std::vector<MPI_Request> sends_;
    Message piece_ = Message(piece_bytes);
};

} // namespace
} // namespace rnicsim::split

rnicsim::split::Ranks* rnicsim_join_mpi_ranks() { return new rnicsim::split::MpiRanks; }
