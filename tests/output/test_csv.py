"""Scripts count on the places of the CSV's columns, so new ones go last."""

import pytest

from gputui.output.tables import csv_header

RELEASED = {
    "gpus": "time,host,index,uuid,name,error,stale_seconds,utilization_percent,memory_used_bytes,temperature_celsius,power_watts,memory_bandwidth_percent,clock_mhz,clock_reasons,memory_total_bytes,memory_reserved_bytes,memory_unaccounted_bytes,memory_shared,power_limit_watts,free,process_count,compute_user_count,processes_error,allocated_to,bus_id,minor,clock_max_mhz,memory_clock_mhz,memory_clock_max_mhz,pstate,fan_percent,pcie_generation,pcie_generation_max,pcie_width,pcie_width_max,encoder_percent,decoder_percent,ecc_corrected,ecc_uncorrected,remap_pending,remap_failed,xids,compute_mode,persistence_mode,display_active,mig_mode,sm_activity_percent,occupancy_percent,tensor_activity_percent,pcie_sent_bytes_per_second,pcie_received_bytes_per_second,nvlink_sent_bytes_per_second,nvlink_received_bytes_per_second",
    "processes": "time,host,pid,user,job,gpu,type,utilization_percent,gpu_memory_bytes,cpu_percent,host_memory_bytes,running_seconds,command,instance,uid,array_job,container,error,start_ticks,state",
}


@pytest.mark.parametrize("table", RELEASED)
def test_released_columns_keep_their_places(table):
    released = RELEASED[table].split(",")
    assert csv_header(table).decode().strip().split(",")[: len(released)] == released
