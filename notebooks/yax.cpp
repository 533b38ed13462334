// y^T A x in Kokkos. Its argument is the number of repeats.
#include <Kokkos_Core.hpp>
#include <Kokkos_Profiling_ProfileSection.hpp>
#include <cstdio>
#include <cstdlib>

int main(int argc, char** argv) {
    Kokkos::initialize(argc, argv);
    {
        const int N = 4096, M = 1024, repeats = argc > 1 ? std::atoi(argv[1]) : 100;
        Kokkos::View<double*> y("y", N), x("x", M);
        Kokkos::View<double**> A("A", N, M);

        Kokkos::Profiling::pushRegion("setup");
        Kokkos::View<double*, Kokkos::HostSpace> ones("ones", N);
        Kokkos::deep_copy(ones, 1.0);
        Kokkos::deep_copy(y, ones);
        Kokkos::deep_copy(x, 1.0);
        Kokkos::deep_copy(A, 1.0);
        Kokkos::Profiling::popRegion();

        Kokkos::Profiling::ProfilingSection section("products");
        section.start();
        double result = 0;
        for (int repeat = 0; repeat < repeats; ++repeat) {
            Kokkos::parallel_reduce(
                "yAx", N,
                KOKKOS_LAMBDA(int row, double& sum) {
                    double product = 0;
                    for (int column = 0; column < M; ++column) product += A(row, column) * x(column);
                    sum += y(row) * product;
                },
                result);
        }
        section.stop();

        Kokkos::parallel_scan("prefix sum", N, KOKKOS_LAMBDA(int row, double& sum, bool) { sum += y(row); });
        Kokkos::parallel_for(M, KOKKOS_LAMBDA(int column) { x(column) = 0; });
        Kokkos::fence();
        Kokkos::Profiling::markEvent("done");
        std::printf("%.0f\n", result);
    }
    Kokkos::finalize();
}
