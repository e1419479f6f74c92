/// What the cases for the mlx5 provider share. They run under `rnicsim exec --interface mlx5`.
#pragma once

#include "hosts.hpp"

#include <gtest/gtest.h>

namespace check {

class TwoMlx5Hosts : public testing::Test {
protected:
    Host a{"rnic0"};
    Host b{"rnic1"};

    void join(ibv_qp* at_a, ibv_qp* at_b) const {
        connect(at_a, b, at_b->qp_num);
        connect(at_b, a, at_a->qp_num);
    }
    bool arrived(std::size_t from, std::size_t to, std::size_t length) const {
        return std::equal(&a.memory[from], &a.memory[from + length], &b.memory[to]);
    }
};

} // namespace check
