// How a function of ours joins MLX's lazy graph, and reads its arrays.
#pragma once

#include <dlfcn.h>

#include "mlx/backend/cpu/encoder.h"
#include "mlx/primitives.h"

using namespace mlx::core;
using Arrays = std::vector<array>;

// The function of the same name in the library that this one stands in front of.
template <class Function>
static Function* behind(Function* ours) {
    Dl_info self;
    dladdr((void*)ours, &self);
    return (Function*)dlsym(RTLD_NEXT, self.dli_sname);
}

// A node of MLX's lazy graph that runs a function of ours.
class Kernel : public UnaryPrimitive {
  public:
    using Work = std::function<void(const Arrays&, float*)>;
    Kernel(Stream stream, Work work) : UnaryPrimitive(stream), work_(std::move(work)) {}
    const char* name() const override { return "Kernel"; }
    void eval_gpu(const Arrays&, array&) override {}
    void eval_cpu(const Arrays& inputs, array& output) override {
        output.set_data(allocator::malloc(output.nbytes()));
        Arrays held;
        for (auto& input : inputs) held.push_back(array::unsafe_weak_copy(input));
        cpu::get_command_encoder(stream()).dispatch(
            [work = work_, held = std::move(held), out = output.data<float>()] { work(held, out); });
    }

  private:
    Work work_;
};

static array kernel(Shape shape, Arrays inputs, StreamOrDevice where, Kernel::Work work) {
    return array(std::move(shape), float32, std::make_shared<Kernel>(to_stream(where), work), std::move(inputs));
}

static bool usual(std::initializer_list<const array*> inputs, StreamOrDevice where) {
    for (auto* input : inputs)
        if (input->dtype() != float32 || input->is_tracer() || !input->ndim() || !input->size()) return false;
    return to_stream(where).device == Device::cpu;
}

// Where the `index`th block of an array's last `axes` axes begins.
static long start_of(const array& a, long index, int axes) {
    long start = 0;
    for (int axis = a.ndim() - axes - 1; axis >= 0; index /= a.shape(axis--))
        start += index % a.shape(axis) * a.strides()[axis];
    return start;
}

// A block of the last one or two axes, as BLAS wants it. It is copied only if its rows are not contiguous.
struct Matrix {
    const float* data;
    long stride;
    std::vector<float> copy;
    Matrix(const array& a, long index, int axes = 1) : data(a.data<float>() + start_of(a, index, axes)) {
        long rows = axes == 2 ? a.shape(-2) : 1, columns = a.shape(-1), step = a.strides().back();
        stride = rows > 1 ? a.strides()[a.ndim() - 2] : columns;
        if ((step == 1 || columns == 1) && stride >= columns) return;
        for (long place = 0; place < rows * columns; place++)
            copy.push_back(data[place / columns * stride + place % columns * step]);
        data = copy.data();
        stride = columns;
    }
};
