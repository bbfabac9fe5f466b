// A parallel loop that never waits for a thread to turn up.
//
// Python builds the next pass while this one runs, so one core is often taken. An OpenMP loop would stall until
// that core is free. Here the caller starts at once, and other threads take tasks whenever they get to run.
#pragma once

#include <omp.h>
#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

class Team {
  public:
    using Task = std::function<void(long)>;

    Team() {
        for (int others = omp_get_max_threads() - 1; others > 0; others--) std::thread([this] { serve(); }).detach();
    }

    void run(long count, const Task& task) {
        auto loop = std::make_shared<Loop>(task, count);
        (std::lock_guard(mutex_), latest_ = loop);
        posted_++;
        posted_.notify_all();
        loop->help();
        spin([&] { return loop->done == count; }, FOREVER);
    }

  private:
    static constexpr std::chrono::hours FOREVER{24 * 365};

    struct Loop {
        const Task& task;
        long count;
        std::atomic<long> next = 0, done = 0;
        Loop(const Task& task, long count) : task(task), count(count) {}
        void help() {
            for (long index; (index = next++) < count; done++) task(index);
        }
    };

    // Most waits are short, and on a busy machine a core that is given up stays away for milliseconds.
    static void spin(auto is_over, std::chrono::microseconds longest) {
        using Clock = std::chrono::steady_clock;
        for (auto start = Clock::now(); !is_over() && Clock::now() - start < longest;)
            if (Clock::now() - start > std::chrono::microseconds(50)) std::this_thread::yield();
    }

    void serve() {
        constexpr std::chrono::microseconds AWAKE(300);  // the next loop usually comes sooner than a sleeper wakes
        for (int seen = 0;;) {
            spin([&] { return posted_ != seen; }, AWAKE);
            posted_.wait(seen);
            seen = posted_;
            auto loop = (std::lock_guard(mutex_), latest_);
            loop->help();
        }
    }

    std::mutex mutex_;
    std::shared_ptr<Loop> latest_;
    std::atomic<int> posted_ = 0;
};

// Calls `each` with every index below `count`. `cost` is about how many cycles one call takes.
template <class Each>
static void in_parallel(long count, long cost, Each each) {
    constexpr long TASK_CYCLES = 20000;  // less work is not worth handing over
    static Team& team = *new Team;       // never destroyed: its threads outlive main
    long size = TASK_CYCLES / (cost + 1) + 1;
    auto task = [&](long number) {
        for (long index = number * size; index < std::min(count, (number + 1) * size); index++) each(index);
    };
    count <= size ? task(0) : team.run((count + size - 1) / size, task);
}
