// Limits.exe WHAT: does one thing that a device may not allow.
using System;
using System.Collections.Generic;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

interface IConverter { T Convert<T>(T value); }

class Identity : IConverter { public T Convert<T>(T value) => value; }

struct Box<T> { public T Content { get; set; } }

class Nest<T>
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static int NameLength() => typeof(T).Name.Length;
}

static class Limits
{
    // Each level is a type that the compiler never saw.
    static int Generics<T>(IConverter converter, int depth)
    {
        converter.Convert(default(T));
        ((IList<T>)new List<T>()).Add(default(T));
        Func<int> length = Nest<T[]>.NameLength;
        return depth == 0 ? length() : length() + Generics<Box<T>>(converter, depth - 1);
    }

    static int Generated()
    {
        var method = new DynamicMethod("Answer", typeof(int), Type.EmptyTypes);
        ILGenerator il = method.GetILGenerator();
        il.Emit(OpCodes.Ldc_I4, 42);
        il.Emit(OpCodes.Ret);
        return ((Func<int>)method.CreateDelegate(typeof(Func<int>)))();
    }

    static int Hoard(int mebibytes)
    {
        var blocks = new byte[mebibytes][];
        for (int i = 0; i < mebibytes; i++)
            blocks[i] = new byte[1 << 20];
        return blocks.Length;
    }

    static void Main(string[] args)
    {
        int result = args[0] == "generated" ? Generated() : args[0] == "hoard" ? Hoard(48) : Generics<int>(new Identity(), 8);
        Console.WriteLine("result " + result);
    }
}
