// An OpenCL reduction with local memory, a host buffer and profiling. See docs/results/compatibility.md.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define CL(call) EXPECT((call) == CL_SUCCESS)

static const char* SOURCE =
    "kernel void sum(global const int* in, global int* out) {"
    "  out[get_group_id(0)] = work_group_reduce_add(in[get_global_id(0)]);"
    "}";

int main(void) {
  enum { GROUPS = 40, SIZE = 256 };
  static int in[GROUPS * SIZE], out[GROUPS];
  for (int i = 0; i < GROUPS * SIZE; i++) in[i] = i;

  cl_platform_id platform;
  cl_device_id gpu;
  CL(clGetPlatformIDs(1, &platform, NULL));
  CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &gpu, NULL));
  cl_context context = clCreateContext(NULL, 1, &gpu, NULL, NULL, NULL);
  const cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, gpu, properties, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
  CL(clBuildProgram(program, 1, &gpu, "-cl-std=CL2.0", NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "sum", NULL);
  cl_mem buffers[] = {clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof in, in, NULL),
                      clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof out, NULL, NULL)};
  for (int i = 0; i < 2; i++) CL(clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]));

  const size_t grid = GROUPS * SIZE, group = SIZE;
  cl_event event;
  cl_ulong start, end;
  CL(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &grid, &group, 0, NULL, &event));
  CL(clEnqueueReadBuffer(queue, buffers[1], CL_TRUE, 0, sizeof out, out, 0, NULL, NULL));
  CL(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
  CL(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
  EXPECT(start < end);
  for (int i = 0; i < GROUPS; i++) EXPECT(out[i] == i * SIZE * SIZE + SIZE * (SIZE - 1) / 2);
  printf("the sums are right, after %.3f ms\n", (end - start) * 1e-6);
}
