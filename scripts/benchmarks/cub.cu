// C entry points to CUB's device algorithms, so that the benchmark can race them.
#include <cub/cub.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

struct RowStart {
  int length;
  __host__ __device__ int operator()(int row) const { return row * length; }
};

static auto starts(int length) {
  return thrust::make_transform_iterator(thrust::counting_iterator<int>(0), RowStart{length});
}

#define ENTRY(name, In, Out, call)                                                        \
  extern "C" int name(void* scratch, size_t bytes, In* x, Out* out, int rows, int length) { \
    auto at = starts(length);                                                             \
    return call;                                                                          \
  }

#define REDUCE(name, Algorithm, In, Out)                                            \
  ENTRY(name, In, Out,                                                              \
        rows == 1 ? cub::DeviceReduce::Algorithm(scratch, bytes, x, out, length)    \
                  : cub::DeviceSegmentedReduce::Algorithm(scratch, bytes, x, out, rows, at, at + 1))

REDUCE(sum_float32, Sum, float, float)
REDUCE(sum_uint8, Sum, uint8_t, int64_t)
REDUCE(max_float32, Max, float, float)
REDUCE(max_uint8, Max, uint8_t, uint8_t)
ENTRY(argmax_float32, float, int64_t,
      cub::DeviceReduce::ArgMax(scratch, bytes, x, (float*)(out + 1), out, length))
ENTRY(argmax_uint8, uint8_t, int64_t,
      cub::DeviceReduce::ArgMax(scratch, bytes, x, (uint8_t*)(out + 1), out, length))
ENTRY(cumsum_float32, float, float, cub::DeviceScan::InclusiveSum(scratch, bytes, x, out, length))
ENTRY(cumsum_uint8, uint8_t, int64_t,
      cub::DeviceScan::InclusiveScanInit(scratch, bytes, x, out, cuda::std::plus<>{}, int64_t{0}, length))
ENTRY(bincount_uint8, uint8_t, int,
      cub::DeviceHistogram::HistogramEven(scratch, bytes, x, out, 257, 0, 256, length))
ENTRY(histogram_float32, float, int,
      cub::DeviceHistogram::HistogramEven(scratch, bytes, x, out, 257, 0.0f, 1.0f, length))
