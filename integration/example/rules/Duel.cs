using System;
using System.Collections.Generic;

namespace Rules
{
    sealed class Fighter
    {
        public string Name;
        public int Health;
        public Func<int, int> DamageInRound;
        public IList<IEffect> Effects;

        public void Strike(Fighter other, int round)
        {
            int damage = DamageInRound(round);
            foreach (IEffect effect in other.Effects)
                damage = effect.Soften(damage);
            other.Health -= damage;
        }
    }

    static class Duel
    {
        static void Main()
        {
            var attacker = new Fighter
            {
                Name = "the knight",
                Health = 60,
                DamageInRound = round => 7,
                Effects = new List<IEffect> { new Shield(2), new Armour(3) },
            };
            var defender = new Fighter
            {
                Name = "the troll",
                Health = 90,
                DamageInRound = round => round % 3 == 0 ? 20 : 5,
                Effects = new IEffect[] { new Armour(1) },
            };
            for (int round = 1; ; round++)
            {
                attacker.Strike(defender, round);
                if (defender.Health <= 0)
                {
                    Console.WriteLine($"{attacker.Name} wins after {round} rounds");
                    return;
                }
                Fighter next = defender;
                defender = attacker;
                attacker = next;
            }
        }
    }
}
