using System;

namespace Rules
{
    interface IEffect
    {
        /// <summary>What is left of a blow once this effect has had its say.</summary>
        int Soften(int damage);
    }

    sealed class Armour : IEffect
    {
        readonly int thickness;

        public Armour(int thickness) { this.thickness = thickness; }

        public int Soften(int damage) => Math.Max(1, damage - thickness);
    }

    /// <summary>Takes whole blows until it breaks.</summary>
    sealed class Shield : IEffect
    {
        int blowsLeft;

        public Shield(int blows) { blowsLeft = blows; }

        public int Soften(int damage) => blowsLeft-- > 0 ? 0 : damage;
    }
}
