"""What a call costs, from the model's own `price` or the table that ships with genai-prices."""

from agentcore.core.outcomes import Usage


def cost_at(price: tuple[float, float], usage: Usage) -> float:
    return (usage.input_tokens * price[0] + usage.output_tokens * price[1]) / 1_000_000


def listed_cost(provider: str, model: str, usage: Usage, cache_write_tokens: int = 0) -> float | None:
    """None when the model is not listed. The table is never updated over the network."""
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=max(usage.input_tokens, usage.cached_tokens + cache_write_tokens),
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=cache_write_tokens,
    )
    try:
        return float(genai_prices.calc_price(tokens, model, provider_id=provider).total_price)
    except LookupError:
        return None
