// Three quarters of its time go to Large, and one to Small, both through Shade.
using System.Runtime.CompilerServices;

static class Scene
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static uint Shade(uint pixels)
    {
        uint colour = 1;
        while (pixels-- > 0) colour = colour * 33 + pixels;
        return colour;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static uint Large() => Shade(30000) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static uint Small() => Shade(10000) + 1;

    static int Main(string[] args)
    {
        uint sum = 0;
        for (int round = int.Parse(args[0]); round > 0; round--) sum += Large() + Small();
        return sum == 1 ? 1 : 0;
    }
}
