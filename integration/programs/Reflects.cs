// Reflects.exe WHAT: asks for code at run time, in ways that IL2CPP and NativeAOT take and ways that they do not.
using System;
using System.Collections.Generic;
using System.Linq.Expressions;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

namespace Game
{
    struct Seen { }
    struct Reached { }
    struct Constant { }
    struct Unseen { }

    class Box<T>
    {
        public override string ToString() => typeof(T).Name;
    }

    interface IMaker { object Make<T>(); }

    class Maker : IMaker
    {
        public object Make<T>() => new Box<KeyValuePair<string, T>>();
    }

    static class Reflects
    {
        static Type Named(string name) => Type.GetType("Game." + name);
        static object Box(Type type) => Activator.CreateInstance(typeof(Box<>).MakeGenericType(type));
        static object Make(Type type) => typeof(Maker).GetMethod("Make").MakeGenericMethod(type).Invoke(new Maker(), null);

        static object Emit()
        {
            var method = new DynamicMethod("Nothing", null, null);
            method.GetILGenerator().Emit(OpCodes.Ret);
            return method.CreateDelegate(typeof(Action));
        }

        static void Harmless()
        {
            IMaker maker = new Maker();
            Console.WriteLine($"{new Box<Seen>()} {maker.Make<Reached>()} {Box(Named("Seen"))} {Make(Named("Reached"))}");
            Console.WriteLine($"{Box(typeof(string))} {Box(typeof(KeyValuePair<object, Reached>))}");
            Console.WriteLine(Activator.CreateInstance(typeof(Box<>).MakeGenericType(typeof(Constant))));
            Console.WriteLine(Expression.Lambda<Func<int>>(Expression.Constant(7)).Compile()());
            if (RuntimeFeature.IsDynamicCodeSupported) Console.WriteLine(Emit());
        }

        static void Main(string[] args)
        {
            switch (args[0])
            {
                case "type": Console.WriteLine(Box(Named("Unseen"))); break;
                case "method": Console.WriteLine(Make(Named("Unseen"))); break;
                case "emit": try { Emit(); } catch (PlatformNotSupportedException) { Console.WriteLine("fell back"); } break;
                case "load": Assembly.LoadFile(typeof(Maker).Assembly.Location); break;
                default: Harmless(); break;
            }
        }
    }
}
